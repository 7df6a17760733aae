package monitor_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/matsgen/matsgen/internal/testserver"
	"github.com/matsgen/matsgen/runtime/admin"
	"github.com/matsgen/matsgen/runtime/driver"
	"github.com/matsgen/matsgen/runtime/internal/flow"
	"github.com/matsgen/matsgen/runtime/mats"
	"github.com/matsgen/matsgen/runtime/rabbit"
)

func TestOverviewPutsTroubleFirst(t *testing.T) {
	r := inMemory(t, anyone)
	r.await("", "There are no endpoints under this prefix")
	r.openShop().await("", "Nothing needs attention", "2 endpoints")

	r.kill(order{"o1", "no"}, order{"o2", "no"})
	r.send("Zoo.feed", order{ID: "o3"})
	text := r.await("", "No consumer Zoo.feed 1 message waits", "Dead letters Bank.charge 2 messages").text()
	_, table, _ := strings.Cut(text, "Endpoint and stage")
	if zoo, shop := strings.Index(table, "Zoo.feed"), strings.Index(table, "Shop.place"); zoo < 0 || zoo > shop {
		t.Errorf("the healthy service comes first: %s", table)
	}
	if text := r.await("./?q=BANK", "1 endpoint", "No consumer Zoo.feed").text(); strings.Count(text, "Zoo") > 1 || strings.Contains(text, "Shop") {
		t.Errorf("the filter lets others through: %s", text)
	}
}

func TestControlSaysWhoObeyed(t *testing.T) {
	r := inMemory(t, anyone).openShop()
	second := r.start("bank", r.hostBank)
	replica := second.Describe().Replica

	r.steer("action=pause&target=Bank.charge", "2 replicas obeyed", "bank "+replica+" : 1 stage")
	r.checkLogged("action=pause", "target=Bank.charge", "by=on-call", "obeyed=2")
	r.send("Shop.place", order{ID: "o1"})
	if text := r.await("", "Paused on 2 of 2 replicas. 1 message waits.").text(); strings.Contains(text, "No consumer") {
		t.Errorf("a paused stage counts as abandoned: %s", text)
	}
	r.steer("action=resume&target=Bank.charge&node="+replica, "1 replica obeyed")
	r.await("endpoint?id=Bank.charge", "Paused on 1 of 2")
	r.awaitFinished("o1")
	r.steer("action=concurrency&target=Bank.charge:Start&workers=3", "2 replicas obeyed")
	if got := second.Describe().Stages[0].Concurrency; got != 3 {
		t.Errorf("the concurrency is %d, want 3", got)
	}
	r.steer("action=pause&target=Zoo.feed", "No replica that hosts it answered")
}

func TestLettersAreGroupedAndMovedInBulk(t *testing.T) {
	r := inMemory(t, anyone).openShop()
	letters := r.kill(order{"o1", "card 17 answered 503"}, order{"o2", "card 4711 answered 503"}, order{"o3", "account on hold"}, order{"o4", "limit reached"})
	letter := map[string]admin.Letter{}
	for _, l := range letters {
		letter[l.TraceID] = l
	}
	r.await("dead", "Bank.charge 4")
	r.await("dead?endpoint=Bank.charge", "card … answered 503 2 letters", "account on hold 1 letter")
	r.await("dead?endpoint=Bank.charge&q=o2", "1 of 4 letters match", "Reissue 1", "All 1 that match")

	r.mended.Store(true)
	r.act("letters", r.ask("action=reissue&endpoint=Bank.charge&group="+letter["o1"].Group), "2 letters reissued")
	r.awaitFinished("o1")
	r.awaitFinished("o2")
	r.checkLogged("action=reissue", "by=on-call", "done=2")
	r.await("letter?endpoint=Bank.charge&id="+letter["o1"].ID, "not there any more")

	r.act("letters", r.ask("action=mute&endpoint=Bank.charge&all=1")+"&why=asked+the+bank", "2 letters muted", "has no dead letters")
	r.await("dead?endpoint=Bank.charge&muted=1", "by on-call: asked the bank")
	r.act("letters", "action=unmute&endpoint=Bank.charge&muted=1&id="+letter["o3"].ID+"&id=gone", "1 letter unmuted", "1 letter was no longer there")

	deletion := "action=delete&endpoint=Bank.charge&muted=1&id=" + letter["o4"].ID
	if r.ask(deletion, "Delete 1 muted letter of Bank.charge?"); r.letters(mutedBank).Total != 1 {
		t.Error("deleting did not wait for the answer")
	}
	r.act("letters", deletion+"&confirmed=1", "1 letter deleted", "has no muted letters")
	if left := r.letters(bank).Letters; len(left) != 1 || left[0].TraceID != "o3" {
		t.Errorf("left: %+v, want o3", left)
	}
	r.await("actions", "on-call Delete 1 muted letter", "Why: asked the bank")
}

func TestOldLetterNeedsForce(t *testing.T) {
	r := inMemory(t, anyone).openShop()
	cause := flow.Cause{Stage: "Bank.charge", Reason: flow.ReasonUndecodable, Error: "garbled", At: time.Now().AddDate(0, 0, -8).UnixMilli()}
	r.bury("Bank.charge~dead", driver.Message{ID: "m1", Body: []byte("\x1b[2J\xff<b>"), Headers: cause.Headers(nil)})
	id := r.awaitLetters(bank, 1)[0].ID
	r.await("letter?endpoint=Bank.charge&id="+id, "cannot be reissued without force", "Reissue by force", "not a matsgen envelope", `\u001b[2J?<b>`)
	r.act("letters", "action=reissue&endpoint=Bank.charge&id="+id, "0 letters reissued", "1 letter was left, because it may be older")
	r.ask("action=force&endpoint=Bank.charge&id="+id, "may take effect twice")
	r.act("letters", "action=force&endpoint=Bank.charge&confirmed=1&id="+id, "1 letter reissued")
}

func TestHiddenCharactersAreSpelledOut(t *testing.T) {
	r := inMemory(t, anyone).openShop()
	r.kill(order{"o1", "pay\u200bee\u202e\U000e0041"})
	r.await("dead?endpoint=Bank.charge", `pay\u200bee\u202e\udb40\udc41`)
}

func TestLargeLetterIsCutButDownloadsWhole(t *testing.T) {
	r := inMemory(t, anyone).openShop()
	large := order{"o1", "too large\n" + strings.Repeat("x", 1<<20)}
	r.send("Shop.place", large, mats.KeepTrace(mats.TraceFull))
	query := "?endpoint=Bank.charge&id=" + r.awaitLetters(bank, 1)[0].ID
	if page := r.await("letter"+query, "This is only the start of 1.0 MiB", "Earlier stages"); len(page.html) > 128<<10 {
		t.Errorf("the page has %d bytes", len(page.html))
	}
	var whole struct{ Message struct{ Data order } }
	r.check(json.Unmarshal([]byte(r.do("letter.json"+query, nil).html), &whole))
	if whole.Message.Data != large {
		t.Error("the download differs from what was sent")
	}
}

func TestLongBoxIsCountedWhole(t *testing.T) {
	r := inMemory(t, anyone)
	messages := make([]driver.Message, 1200)
	for i := range messages {
		cause := flow.Cause{Stage: "Bank.charge", Reason: flow.ReasonError, Error: fmt.Sprint("issuer answered ", 503-i/1000), At: time.Now().UnixMilli()}
		messages[i] = driver.Message{ID: fmt.Sprint(i), Headers: cause.Headers(nil)}
	}
	r.bury("Bank.charge~dead", messages...)
	r.await("dead?endpoint=Bank.charge", "issuer answered … 1,200 letters", "Letters 1 to 100 of 1,200")
	deletion := "action=delete&endpoint=Bank.charge&group=" + r.letters(bank).Letters[0].Group
	r.act("letters", r.ask(deletion, "Delete 1,200 dead letters of Bank.charge? issuer answered … "), "1,200 letters deleted")
	r.await("actions", "issuer answered … ", "and 1,100 more")
}

func TestQuestionCountsALongBox(t *testing.T) {
	r := inMemory(t, anyone)
	messages := make([]driver.Message, 50_000)
	for i := range messages {
		messages[i] = driver.Message{ID: fmt.Sprint(i)}
	}
	r.bury("Bank.charge~dead", messages...)
	release := r.hold()
	const question = "confirm?action=delete&endpoint=Bank.charge&all=1"
	if page := r.do(question, nil); page.StatusCode != http.StatusAccepted || page.Header.Get("Refresh") == "" {
		t.Errorf("before the count has ended: %s, %v", page.Status, page.Header)
	}
	release()
	if page := r.await(question, "Delete 50,000 dead letters"); len(page.html) > 16<<10 {
		t.Errorf("the question has %d bytes", len(page.html))
	}
}

func TestYesCoversOnlyWhatWasAsked(t *testing.T) {
	r := inMemory(t, anyone).openShop()
	group := r.kill(order{"o1", "no"})[0].Group
	for i, choice := range []string{"all=1", "group=" + group} {
		deletion, later := "action=delete&endpoint=Bank.charge&"+choice, fmt.Sprint("later", i)
		yes := r.ask(deletion, "Delete 1 dead letter of Bank.charge?")
		r.kill(order{later, "no"})
		r.act("letters", yes, "1 letter deleted")
		r.act("letters", yes, "1 letter deleted")
		for _, form := range []string{yes + "-forgotten", deletion + "&confirmed=1"} {
			if got := r.do("letters", values(form)); got.StatusCode != http.StatusConflict {
				t.Errorf("%s answers no open question, yet gave %s", form, got.Status)
			}
		}
		if left := r.awaitLetters(bank, 1)[0].TraceID; left != later {
			t.Errorf("%s left %s, want %s", choice, left, later)
		}
	}
	r.act("letters", "action=delete&endpoint=Bank.charge&group=gone", "not there any more")
}

// hold keeps everyone else from Bank.charge's letters.
func (r *rig) hold() (release func()) {
	queues, err := r.broker.(driver.Administrable).Admin(driver.Client{Prefix: r.prefix}, "")
	r.check(err)
	var reader driver.Reader
	testserver.Eventually(r.t, "the box is free", func() bool {
		reader, err = queues.Open(r.t.Context(), "Bank.charge~dead")
		return !errors.Is(err, driver.ErrBusy)
	})
	r.check(err)
	return func() { r.check(reader.Close(context.Background())) }
}

func TestSlowWorkShowsProgressAndCanBeStopped(t *testing.T) {
	r := inMemory(t, anyone).openShop()
	letter := "letter?endpoint=Bank.charge&id=" + r.kill(order{"o1", "card declined"})[0].ID
	yes := r.ask("action=delete&endpoint=Bank.charge&all=1")
	release := r.hold()
	r.await("dead?endpoint=Bank.charge", "Someone else may be reading or moving them")
	if page := r.do(letter, nil); page.StatusCode != http.StatusAccepted || page.Header.Get("Refresh") == "" {
		t.Errorf("a letter that is held: %s, %v", page.Status, page.Header)
	}
	r.act("letters", "action=mute&endpoint=Bank.charge&all=1", "Reading the queue")
	job := r.act("letters", yes, "Waiting for the letters", "Stop").Request.URL.Query().Get("id")
	r.act("stop", "id="+job, "Stopped. 0 letters deleted.")
	r.checkLogged("action stopped", "by=on-call")
	release()
	r.await(letter, "card declined")
}

func TestOutageIsToldAndOutlasted(t *testing.T) {
	t.Parallel()
	server := testserver.ManagedRabbit(t)
	proxy, err := testserver.NewProxy(server.Addr())
	testserver.Require(t, err)
	t.Cleanup(proxy.Close)
	absent := httptest.NewServer(http.NotFoundHandler())
	t.Cleanup(absent.Close)
	r := newRig(t, admin.Config{Broker: rabbit.New(strings.Replace(server.URL(), server.Addr(), proxy.Addr(), 1)), ManagementURL: absent.URL}, anyone)
	r.await("", "rabbitmq-plugins enable")

	proxy.Refuse(true)
	proxy.Cut()
	r.await("actions", "The broker cannot be used")
	if text := r.await("", "The broker cannot be used").text(); strings.Contains(text, "rabbitmq-plugins") {
		t.Errorf("an outage is blamed on the plugin: %s", text)
	}
	proxy.Refuse(false)
	r.await("dead?endpoint=Bank.charge", "There is no endpoint Bank.charge")
}

func TestBadRequestsSayWhatIsWrong(t *testing.T) {
	r := inMemory(t, anyone)
	for _, c := range []struct {
		path, form, want string
		status           int
	}{
		{"dead?endpoint=nonsense", "", "must have the form Service.name", 400},
		{"endpoint?id=", "", "must have the form Service.name", 400},
		{"progress?id=x", "", "does not remember that action", 404},
		{"nothing", "", "not found", 404},
		{"letters", "action=reissue&endpoint=Bank.charge", "No letter was selected", 400},
		{"letters", "action=reissue&endpoint=Bank.charge&id=" + strings.Repeat("x", 1<<16), "too large", 400},
		{"control", "action=concurrency&target=Bank.charge&workers=0", "must be 1 or more", 400},
	} {
		form := values(c.form)
		if c.form == "" {
			form = nil
		}
		if got := r.do(c.path, form); got.StatusCode != c.status || !strings.Contains(got.text(), c.want) {
			t.Errorf("%s: %s, %s; want %d, %s", c.path, got.Status, got.text(), c.status, c.want)
		}
	}
}
