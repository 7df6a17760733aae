package monitor_test

import (
	"fmt"
	"net/http"
	"regexp"
	"strings"
	"testing"

	"github.com/matsgen/matsgen/runtime/admin"
	"github.com/matsgen/matsgen/runtime/driver"
	"github.com/matsgen/matsgen/runtime/mats"
	"github.com/matsgen/matsgen/runtime/monitor"
)

func TestMistypedEndpointGetsASuggestion(t *testing.T) {
	r := inMemory(t, anyone).openShop()
	r.await("dead?endpoint=Bank.charge", "has no dead letters")
	for _, path := range []string{"dead?endpoint=bank.charge", "dead?endpoint=Bank.chrage&muted=1", "letter?endpoint=bank.charge&id=1"} {
		if page := r.await(path, "Did you mean Bank.charge ?"); page.StatusCode != http.StatusNotFound {
			t.Errorf("%s: %s", path, page.Status)
		}
	}
}

func TestLetterShowsItsTextAndOwnsUpToAPartialPath(t *testing.T) {
	r := inMemory(t, anyone).openShop()
	r.send("Shop.place", order{`R&D <1> \u0026`, "no"}, mats.KeepTrace(mats.TraceMinimal))
	query := "?endpoint=Bank.charge&id=" + r.awaitLetters(bank, 1)[0].ID
	r.await("letter"+query, `"id": "R&D <1> \\u0026"`, `"orderId": "R&D <1>`, "This path is partial")
	if whole := r.do("letter.json"+query, nil).html; !strings.Contains(whole, `"id":"R&D <1> \\u0026"`) {
		t.Errorf("the download is %s", whole)
	}
}

func TestEveryCauseIsOnSomePage(t *testing.T) {
	r := inMemory(t, anyone)
	for i := range 60 {
		r.bury("Bank.charge~dead", deadLetter(fmt.Sprint(i), "cause "+strings.Repeat("x", i+1), 0))
	}
	pages := r.await("dead?endpoint=Bank.charge", "Causes 1 to 50 of 60").html + r.await("dead?endpoint=Bank.charge&from=50", "Causes 51 to 60").html
	seen := map[string]bool{}
	for _, cause := range regexp.MustCompile(`cause x+`).FindAllString(pages, -1) {
		seen[cause] = true
	}
	if len(seen) != 60 {
		t.Errorf("the pages have %d causes", len(seen))
	}
}

func TestLongListNoticesLettersThatLeft(t *testing.T) {
	r := inMemory(t, anyone)
	letters := make([]driver.Message, 1500)
	for i := range letters {
		letters[i] = deadLetter(fmt.Sprint("t", i), fmt.Sprint("answered ", 503-i/1400), 0)
	}
	r.bury("Bank.charge~dead", letters...)
	r.await("dead?endpoint=Bank.charge", "All 1,500")
	_, err := r.client.Delete(t.Context(), bank, admin.Action{IDs: []string{"t1499"}})
	r.check(err)
	r.await("dead?endpoint=Bank.charge", "All 1,499")
	r.bury("Bank.charge~dead", deadLetter("later", "no", 0))
	r.await("dead?endpoint=Bank.charge&q=later", "1 of 1,500 letters match")

	r.act("letters", r.ask("action=delete&endpoint=Bank.charge&all=1&q=answered+502", "Delete 99 dead letters", "There are 79 more"), "99 letters deleted", "All 1,401")
}

func TestSearchKeepsToWhatMayBeRead(t *testing.T) {
	r := inMemory(t, func(_ *http.Request, action monitor.Action, endpoint string) (string, bool) {
		return "bank-team", endpoint == "Bank.charge" || action != monitor.Read
	})
	r.bury("Bank.charge~dead", deadLetter("flow-a", "no", 0))
	r.bury("Shop.place~dead", deadLetter("flow-b", "no", 0))
	if text := r.await("search?q=flow", "1 letter matches", "flow-a", "1 queue was left out").text(); strings.Contains(text, "flow-b") {
		t.Errorf("the search shows %s", text)
	}
	if got := r.do("confirm?action=delete&endpoint=Shop.place&all=1&q=flow", nil); got.StatusCode != http.StatusForbidden {
		t.Errorf("counting by a text gave %s", got.Status)
	}
	done := r.act("letters", r.ask("action=delete&endpoint=Shop.place&all=1"), "").Request.URL.String()
	if text := r.await("actions", "1 letter deleted").text() + r.do(done, nil).text(); strings.Contains(text, "flow-b") {
		t.Errorf("the action shows its flow: %s", text)
	}
}

func TestPlainLetterShowsItsBodyCauseAndCaller(t *testing.T) {
	r := inMemory(t, anyone).openShop()
	request := driver.Plain{To: "Shop.place", ReplyTo: "<b>replies", CorrelationID: "c1"}
	r.bury("Shop.place", driver.Message{ID: "deep", Headers: request.Headers(), Body: []byte(`{"id": "1", "error": "no funds"}`)})
	r.await("letter?endpoint=Bank.charge&id="+r.awaitLetters(bank, 1)[0].ID, "no funds", "Reply to <b>replies", "Correlation id c1")

	request.To = bank.Endpoint
	r.bury(bank.Endpoint, driver.Message{ID: "misfit", Headers: request.Headers(), Body: []byte(`{"id": 7}`)})
	r.awaitLetters(bank, 2)
	r.await("letter?endpoint=Bank.charge&id=misfit", "the field id must be a string", `"id": 7`, "Reply to <b>replies")
}
