package monitor_test

import (
	"net/http"
	"regexp"
	"strings"
	"testing"

	"github.com/matsgen/matsgen/internal/testserver"
	"github.com/matsgen/matsgen/runtime/admin"
	"github.com/matsgen/matsgen/runtime/memory"
	"github.com/matsgen/matsgen/runtime/monitor"
)

func inMemory(t *testing.T, authorize monitor.Authorizer) *rig {
	t.Parallel()
	return newRig(t, admin.Config{Broker: memory.New()}, authorize)
}

func TestForeignHostsAreRefused(t *testing.T) {
	r := inMemory(t, anyone)
	for host, want := range map[string]int{
		"localhost:8080": 200, "127.0.0.1": 200, "[::1]:80": 200, "ops.example.test": 200, "OPS.example.test.:8443": 200,
		"rebound.example.test": 421, "localhost.example.test": 421, "127.0.0.1.example.test": 421, "192.0.2.1": 421,
	} {
		for _, path := range []string{"actions", "monitor.css"} {
			if got := r.do(path, nil, "Host", host); got.StatusCode != want {
				t.Errorf("%s as %s: %s, want %d", path, host, got.Status, want)
			}
		}
	}
}

func TestOtherSitesCanOnlyLink(t *testing.T) {
	r := inMemory(t, anyone).openShop()
	r.kill(order{"o1", "no"})
	deleteAll := values(r.ask("action=delete&endpoint=Bank.charge&all=1"))
	for _, headers := range [][]string{
		{"Sec-Fetch-Site", "cross-site", "Sec-Fetch-Dest", "document"},
		{"Sec-Fetch-Site", "same-site", "Sec-Fetch-Dest", "document"},
		{"Origin", "https://other.example.test"},
	} {
		if got := r.do("letters", deleteAll, headers...); got.StatusCode != http.StatusForbidden {
			t.Errorf("posting with %q: %s", headers, got.Status)
		}
	}
	if got := r.do("letters?"+deleteAll.Encode(), nil); got.StatusCode != http.StatusMethodNotAllowed {
		t.Errorf("deleting by GET: %s", got.Status)
	}
	for destination, want := range map[string]int{"document": 200, "image": 403, "iframe": 403, "empty": 403} {
		if got := r.do("actions", nil, "Sec-Fetch-Site", "cross-site", "Sec-Fetch-Dest", destination); got.StatusCode != want {
			t.Errorf("loading as %s: %s, want %d", destination, got.Status, want)
		}
	}
	for origin, want := range map[string]int{"http://ops.example.test": 200, "http://other.example.test": 403, "http://ops.example.test:81": 403, "null": 403} {
		if got := r.do("actions", nil, "Host", "ops.example.test", "Origin", origin); got.StatusCode != want {
			t.Errorf("loading from %s: %s, want %d", origin, got.Status, want)
		}
	}
	if got := r.letters(bank).Total; got != 1 {
		t.Errorf("%d letters are left, want 1", got)
	}
}

func TestReadOnlyUntilGivenAnAuthorizer(t *testing.T) {
	r := inMemory(t, nil).openShop()
	id := r.kill(order{"o1", "card declined"})[0].ID
	for path, text := range map[string]string{
		"dead?endpoint=Bank.charge": "card declined", "letter?endpoint=Bank.charge&id=" + id: "card declined", "endpoint?id=Bank.charge": "running",
	} {
		if page := r.await(path, "Read-only", text); strings.Contains(page.html, `name="action"`) {
			t.Errorf("%s offers an action", path)
		}
	}
	for _, action := range []string{"reissue", "force", "mute", "unmute", "delete", "pause", "resume", "concurrency"} {
		form := values("endpoint=Bank.charge&target=Bank.charge&workers=1&all=1&confirmed=1&action=" + action)
		if a, b := r.do("letters", form), r.do("control", form); max(a.StatusCode, b.StatusCode) != 403 || min(a.StatusCode, b.StatusCode) != 400 {
			t.Errorf("%s: %s and %s, want one form to refuse it and the other not to know it", action, a.Status, b.Status)
		}
	}
	if got := r.letters(bank).Total; got != 1 {
		t.Errorf("%d letters are left, want 1", got)
	}
}

func TestAuthorizerDecidesByActionAndEndpoint(t *testing.T) {
	r := inMemory(t, func(_ *http.Request, action monitor.Action, endpoint string) (string, bool) {
		return "bank-team", endpoint == "Bank.charge" && action != monitor.Delete
	}).openShop()
	r.kill(order{"o1", "no"})
	if page := r.await("dead?endpoint=Bank.charge", "Reissue 1"); strings.Contains(page.text(), "Delete") {
		t.Error("the page offers to delete")
	}
	for path, form := range map[string]string{
		"dead?endpoint=Shop.place": "", "letter?endpoint=Shop.place&id=1": "", "letter.json?endpoint=Shop.place&id=1": "",
		"confirm?action=delete&endpoint=Bank.charge&all=1": "",
		"letters":                      "action=delete&endpoint=Bank.charge&all=1&confirmed=1",
		"letters?endpoint=Bank.charge": "action=reissue&endpoint=Shop.place&all=1&confirmed=1",
		"control":                      "action=pause&target=Shop.place:Charge",
	} {
		posted := values(form)
		if form == "" {
			posted = nil
		}
		if got := r.do(path, posted); got.StatusCode != http.StatusForbidden {
			t.Errorf("%s %s: %s", path, form, got.Status)
		}
	}
	r.checkLogged("action refused", "action=delete", "endpoint=Bank.charge", "by=bank-team")
}

func TestCauseIsShownOnlyToReaders(t *testing.T) {
	r := inMemory(t, func(r *http.Request, action monitor.Action, _ string) (string, bool) {
		return "someone", action != monitor.Read || r.Header.Get("Who") != "guest"
	}).openShop()
	const cause = "card of a customer"
	deletion := "action=delete&endpoint=Bank.charge&group=" + r.kill(order{"o1", cause})[0].Group
	var question string
	testserver.Eventually(t, "the question", func() bool {
		question = r.do("confirm?"+deletion, nil, "Who", "guest").html
		return strings.Contains(question, "Cancel")
	})
	if strings.Contains(question, cause) {
		t.Error("the question shows the cause")
	}
	yes := r.ask(deletion, cause)
	defer r.hold()()
	progress := r.act("letters", yes, "Waiting for the letters", cause).Request.URL.String()
	for _, path := range []string{progress, "actions"} {
		if text := r.do(path, nil, "Who", "guest").text(); !strings.Contains(text, "Delete 1 dead letter") || strings.Contains(text, cause) {
			t.Errorf("%s must show the action without its cause: %s", path, text)
		}
	}
}

func TestAnyPrefix(t *testing.T) {
	r := inMemory(t, anyone).openShop()
	id := r.kill(order{"o1", "no"})[0].ID
	if got := r.do("/stripped", nil); got.Request.URL.Path != "/stripped/" || got.StatusCode != http.StatusOK {
		t.Errorf("/stripped led to %s: %s", got.Request.URL, got.Status)
	}
	absolute := regexp.MustCompile(`(href|src|action)="(/|\w+:)`)
	for _, path := range []string{"", "dead", "dead?endpoint=Bank.charge", "letter?endpoint=Bank.charge&id=" + id, "endpoint?id=Bank.charge", "traffic"} {
		page := r.await("/stripped/"+path, "Overview")
		if link := absolute.FindString(page.html); link != "" {
			t.Errorf("%q has an absolute link: %s", path, link)
		}
		if policy := page.Header.Get("Content-Security-Policy"); !strings.HasPrefix(policy, "default-src 'none'") || strings.Contains(policy, "unsafe") {
			t.Errorf("%q has the policy %q", path, policy)
		}
	}
	if got := r.act("/stripped/letters", "action=reissue&endpoint=Bank.charge&id="+id, "1 letter reissued").Request.URL.Path; got != "/stripped/dead" {
		t.Errorf("the action led to %s", got)
	}
}
