package monitor_test

import (
	"context"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/matsgen/matsgen/runtime/admin"
	"github.com/matsgen/matsgen/runtime/codegen"
	"github.com/matsgen/matsgen/runtime/driver"
	"github.com/matsgen/matsgen/runtime/memory"
	"github.com/matsgen/matsgen/runtime/monitor"
)

func TestOffersToRetireWhatNobodyHosts(t *testing.T) {
	t.Parallel()
	var denied atomic.Value
	denied.Store(monitor.Action(""))
	r := newRig(t, admin.Config{Broker: memory.New()}, func(_ *http.Request, action monitor.Action, _ string) (string, bool) {
		return "on-call", action != denied.Load()
	}).openShop()
	r.bury("Mail.thank", driver.Message{}, driver.Message{})
	r.bury("Mail.thank~dead", driver.Message{})
	r.bury("mats~released-blobs", driver.Message{})
	if text := r.await("./", "Mail.thank", "retire it on its page").text(); strings.Count(text, "No consumer") != 1 {
		t.Errorf("the overview says: %s", text)
	}
	r.await("endpoint?id=Mail.thank", "no running service hosts", "Retire…")
	r.await("retire?endpoint=Bank.charge", "in use: bank hosts it")

	for _, action := range []monitor.Action{"retire", monitor.Delete} {
		denied.Store(action)
		status := r.do("retire", values("endpoint=Mail.thank&confirmed=1")).StatusCode
		if page := r.await("endpoint?id=Mail.thank", "no running service hosts"); status != http.StatusForbidden || strings.Contains(page.text(), "Retire…") {
			t.Errorf("without %s, the status is %d, and the page says: %s", action, status, page.text())
		}
	}
	denied.Store(monitor.Action(""))
	r.act("retire", "endpoint=Mail.thank", "Retire Mail.thank?", "2 messages", "1 dead letter and 0 muted letters are kept")
	r.act("retire", "endpoint=Mail.thank&confirmed=1", "1 queue and 2 messages deleted", "are kept")
	r.checkLogged("retired queues", "by=on-call", "messages=2")
	r.awaitLetters(admin.Box{Endpoint: "Mail.thank"}, 1)
}

func TestMarksTheLetterOfACallThatGaveUp(t *testing.T) {
	t.Parallel()
	r := newRig(t, admin.Config{Broker: memory.New()}, anyone).openShop()
	ctx, cancel := context.WithTimeout(t.Context(), time.Second)
	defer cancel()
	if _, err := codegen.NewEndpoint[order, string](r.shop, "Bank.charge").Call(ctx, order{ID: "a", Error: "declined"}); err == nil {
		t.Fatal("the Call got a reply")
	}
	id := r.awaitLetters(bank, 1)[0].ID
	r.await("dead?endpoint=Bank.charge", "timed-out", "Force…")
	r.await("letter?endpoint=Bank.charge&id="+id, "without force", "deadline has passed")
	r.act("letters", "endpoint=Bank.charge&action=reissue&id="+id, "0 letters reissued", "1 letter was left")
	r.act("letters", "endpoint=Bank.charge&action=force&confirmed=1&id="+id, "1 letter reissued")
}
