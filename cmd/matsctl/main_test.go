package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"log/slog"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/matsgen/matsgen/internal/testserver"
	"github.com/matsgen/matsgen/runtime/admin"
	"github.com/matsgen/matsgen/runtime/codegen"
	"github.com/matsgen/matsgen/runtime/driver"
	"github.com/matsgen/matsgen/runtime/mats"
	"github.com/matsgen/matsgen/runtime/memory"
	"github.com/matsgen/matsgen/runtime/sqlite"
)

// asMatsctl makes the test binary the program itself.
const asMatsctl = "MATSGEN_TEST_AS_MATSCTL"

func TestMain(m *testing.M) {
	if os.Getenv(asMatsctl) != "" {
		main()
	}
	testserver.Main(m)
}

// A shop is one service, which refuses all orders until it is mended.
type shop struct {
	*testing.T
	broker driver.Broker
	node   *mats.Node
	store  driver.Store
	mended atomic.Bool
	// typed is standard input, and attended says that it is a terminal.
	typed    string
	attended bool
	// meanwhile, if set, happens while the program waits for its input.
	meanwhile func()
}

func openShop(t *testing.T, broker driver.Broker) *shop {
	store, err := sqlite.Open(filepath.Join(t.TempDir(), "db"))
	s := &shop{T: t, broker: broker, store: driver.StoreOf(store)}
	s.check(err)
	t.Cleanup(func() { _ = store.Close() })
	_, err = store.DB().ExecContext(t.Context(), `CREATE TABLE orders (name TEXT)`)
	s.check(err)
	s.node, err = mats.New(mats.Config{App: "shop", Broker: broker, Store: store, Logger: slog.New(slog.DiscardHandler)})
	s.check(err)
	codegen.HostTerminator(s.node, "Order.place", func(ctx context.Context, stage *mats.Stage, name string) error {
		if !s.mended.Load() {
			return mats.Refuse(errors.New("no price for " + name))
		}
		_, err := stage.Tx().ExecContext(ctx, `INSERT INTO orders VALUES (?)`, name)
		return err
	}, nil)
	codegen.HostFunc(s.node, "Stock.find", func(_ context.Context, _ *mats.Stage, name string) ([]string, error) {
		if name == "" {
			return nil, &mats.Failure{Code: "unnamed", Message: "say what"}
		}
		return []string{name}, nil
	}, nil)
	s.check(s.node.Start(t.Context()))
	t.Cleanup(func() { _ = s.node.Stop(context.Background()) })
	return s
}

func memoryShop(t *testing.T) *shop {
	t.Parallel()
	return openShop(t, memory.New())
}

func (s *shop) check(err error) {
	s.Helper()
	if err != nil {
		s.Fatal(err)
	}
}

// A pause is an empty reader that takes as long as its function.
type pause func()

func (p pause) Read([]byte) (int, error) {
	if p != nil {
		p()
	}
	return 0, io.EOF
}

func (s *shop) run(args ...string) (code int, stdout, stderr string) {
	var out, errs bytes.Buffer
	session := &session{
		stdin: io.MultiReader(pause(s.meanwhile), strings.NewReader(s.typed)), stdout: &out, stderr: &errs, attended: s.attended,
		getenv: func(name string) string { return map[string]string{"MATS_AMQP": "amqp://oncall:secret@unused"}[name] },
		broker: func(string) driver.Broker { return s.broker },
	}
	code = session.main(s.Context(), append([]string{"-connect-timeout", "3m"}, args...))
	return code, out.String(), errs.String()
}

// unheard is what a command prints if a replica was too slow for its roll call. It has then changed nothing.
var unheard = regexp.MustCompile(`[Nn]o replica answers`)

// expect runs a command line whose arguments hold no spaces, and returns all that it printed.
func (s *shop) expect(commandLine string, code int, patterns ...string) string {
	s.Helper()
	return s.expectUnless(unheard.MatchString, commandLine, code, patterns...)
}

// expectSoon is expect for a command that only looks, and may do so too early.
func (s *shop) expectSoon(commandLine string, code int, patterns ...string) string {
	s.Helper()
	return s.expectUnless(func(string) bool { return true }, commandLine, code, patterns...)
}

// expectUnless repeats a command for as long as its output is wrong but excused.
func (s *shop) expectUnless(excused func(output string) bool, commandLine string, code int, patterns ...string) (output string) {
	s.Helper()
	got, right := 0, false
	defer func() {
		if s.Helper(); !right {
			s.Fatalf("matsctl %s exited with %d, want %d with %q and no password:\n%s", commandLine, got, code, patterns, output)
		}
	}()
	testserver.Eventually(s, "the output of matsctl "+commandLine, func() bool {
		var stdout, stderr string
		got, stdout, stderr = s.run(strings.Fields(commandLine)...)
		if output = stdout + stderr; strings.Contains(output, "secret") {
			return true
		}
		right = got == code && !slices.ContainsFunc(patterns, func(p string) bool { return !regexp.MustCompile("(?m)" + p).MatchString(output) })
		return right || !excused(output)
	})
	return output
}

func (s *shop) letters() []admin.Letter {
	s.Helper()
	var listing admin.Listing
	_, stdout, stderr := s.run("-json", "dlq", "list", "Order.place", "-all")
	if err := json.Unmarshal([]byte(stdout), &listing); err != nil {
		s.Fatal(err, stderr)
	}
	return listing.Letters
}

// refuse makes a dead letter of each name, in order.
func (s *shop) refuse(names ...string) (letters []admin.Letter) {
	for i, name := range names {
		s.check(codegen.NewTerminator[string](s.node, "Order.place").Send(s.Context(), name, mats.TraceID("web:"+name)))
		testserver.Eventually(s, "a dead letter", func() bool {
			letters = s.letters()
			return len(letters) > i
		})
	}
	return letters
}

// bury leaves a dead letter with this message id.
func (s *shop) bury(id, cause string) error {
	conn, err := s.broker.Connect(s.Context(), driver.Client{Prefix: "mats."})
	if err != nil {
		return err
	}
	defer conn.Close(s.Context())
	done := make(chan error, 1)
	m := driver.Message{To: driver.Queue{Name: "Order.place~dead"}, ID: id, Headers: map[string]string{"mats-error": cause}}
	conn.Publish(s.Context(), m, func(err error) { done <- err })
	return <-done
}

func (s *shop) orders() (all, distinct int) {
	s.check(s.store.DB().QueryRowContext(s.Context(), `SELECT COUNT(*), COUNT(DISTINCT name) FROM orders`).Scan(&all, &distinct))
	return all, distinct
}

func TestCommandLine(t *testing.T) {
	s := memoryShop(t)
	for _, c := range commands {
		s.expect("-h", exitOK, "^  "+c.name+" +"+regexp.QuoteMeta(c.summary))
		for _, line := range []string{c.name + " -h", "help " + c.name, "--help " + c.name} {
			s.expect(line, exitOK, "^usage: matsctl "+c.name, "-amqp URL")
		}
	}
	s.expect("dlq -h", exitOK, "Commands:\n  dlq list.*\n(  dlq .*\n)+\n")
	for _, line := range []string{"-json dlq list Order.place", "dlq --json list Order.place", "dlq list -json Order.place", "dlq list Order.place:Pay -json=true"} {
		s.expect(line, exitOK, `"total": 0`)
	}
	for line, pattern := range map[string]string{
		"":                                 "want a command: dlq, queues",
		"dlq":                              "want a command: list, show",
		"dlq lsit":                         `unknown command "dlq lsit"`,
		"amqp://oncall:secret@host queues": "unknown command",
		"-all dlq list":                    "go after its name",
		"queues -al":                       `not defined: -al; .* after the flags and "--"; see matsctl queues -h`,
		"dlq show Order.place":             `usage: matsctl dlq show \[flags\] ENDPOINT ID`,
		"dlq list Order":                   "Service.name",
		"dlq reissue Order.place":          "say which letters",
		"dlq reissue Order.place abc -all": "say which letters",
		"concurrency Order.place few":      "whole number",
		"concurrency Order.place 0":        "pause it",
		"-prefix a/b queues":               "the prefix",
		"trace -for 4":                     "-for: want a number with a unit",
		"-connect-timeout 4 queues":        "want a number with a unit",
		"trace -every 1h":                  "-every",
	} {
		s.expect(line, exitTrouble, "^matsctl: .*"+pattern)
	}
	s.expect("dlq show -- Order.place -json", exitNo, `letter "-json" not found`)
}

func TestThereIsNoDefaultBroker(t *testing.T) {
	var stderr bytes.Buffer
	s := &session{stderr: &stderr, getenv: func(string) string { return "" }}
	if code := s.main(t.Context(), []string{"queues"}); code != exitTrouble || !strings.Contains(stderr.String(), "set MATS_AMQP") {
		t.Fatalf("exit code %d: %s", code, &stderr)
	}
}

func TestDeadLetters(t *testing.T) {
	s := memoryShop(t)
	s.expect("dlq list", exitOK, "No dead letters")
	s.expect("dlq list Order.place", exitOK, "has 0 dead letters")
	s.expect("dlq list Order.plaec", exitNo, "check the id and the prefix")
	s.expect("dlq reissue Order.plaec -all", exitNo, "check the id and the prefix")
	letters := s.refuse("item1", "item2", "pear")
	first, pear := letters[0], letters[2]
	s.expect("dlq list Order.place", exitOK, "has 3 dead letters", first.Group+" +2 +Order.place +refused .* no price for #$", pear.ID+" .* web:pear +no price for pear$")
	s.expect("dlq show Order.place "+pear.MessageID, exitOK, "^ID +"+pear.ID, "after 1 attempt ", "^Error\n  no price for pear\n\nData\n  \"pear\"")

	s.expect("dlq mute Order.place -why later -by oncall -group "+first.Group, exitOK, "^2 dead letters muted")
	s.expect("dlq list", exitOK, "^Order.place +1 +2$")
	s.expectSoon("queues", exitOK, "^Order.place~dead +1 .* dead letters$", "^Stock.find +0 +0 +1 ")
	s.expect("dlq list Order.place -muted", exitOK, `\(muted by oncall: later\)`)
	s.expect("dlq unmute Order.place "+first.ID, exitOK, "^1 muted letter unmuted")

	s.mended.Store(true)
	s.expect("dlq reissue Order.place nosuch "+pear.ID, exitNo, "^1 dead letter reissued", "no letter found for 1 id: nosuch")
	s.expect("dlq reissue Order.place -group nosuch", exitNo, "no letter is in the group")
	s.expect("dlq reissue Order.place -all -muted -json", exitOK, `"done": 1`)
	testserver.Eventually(t, "two orders", func() bool { all, _ := s.orders(); return all == 2 })
	if left := s.letters(); len(left) != 1 || left[0].ID != first.ID {
		t.Fatalf("the letters left are %+v, want only the first", left)
	}
}

func TestWrongPrefixIsNoAllClear(t *testing.T) {
	s := memoryShop(t)
	s.expect("dlq list", exitOK, "^No dead letters")
	s.refuse("pear")
	for _, command := range []string{"dlq list", "dlq list -json", "queues"} {
		s.expect(command+" -prefix mats", exitNo, `\Amatsctl: .*give -prefix "mats\."$`)
		s.expect(command+" -prefix mats.Order.", exitNo, `\Amatsctl: .*such as mats.Order.place; check -prefix`)
		s.expect(command+" -prefix other.", exitNo, `\Amatsctl: no queue's name starts with "other\."`)
	}
}

func TestFailedLookupsGiveHints(t *testing.T) {
	s := memoryShop(t)
	letters := s.refuse("pear", "plum")
	pear, plum := letters[0], letters[1]
	s.expect("dlq show Order.place web:plum", exitOK, "^ID +"+plum.ID)
	s.expect("dlq mute Order.place -by oncall "+plum.ID, exitOK)
	s.expect("dlq list Order.place -muted", exitOK, `\(muted by oncall\)$`)
	s.expect("dlq show Order.place -muted "+plum.ID, exitOK, "^Muted .* by oncall$")
	for _, command := range []string{"dlq show", "dlq reissue"} {
		for args, pattern := range map[string]string{
			pear.ID[:8]:         "the whole ID, such as " + pear.ID,
			pear.Group:          "is a group.* -group " + pear.Group,
			plum.ID:             "among the muted letters.* -muted",
			pear.ID + " -muted": "among the dead letters",
			"nosuch":            `"matsctl dlq list Order.place" lists the IDs`,
		} {
			s.expect(command+" Order.place "+args, exitNo, pattern)
		}
	}
	s.expect("dlq delete Order.place -yes web:pear", exitNo, "^0 dead letters deleted", "a trace id.* "+pear.ID)
	s.expect("dlq reissue Order.place -group "+pear.ID, exitNo, "is one letter, of the group "+pear.Group)
	s.expect("dlq show Order.plaec "+pear.ID, exitNo, "check the id and the prefix")
}

func TestReportStays(t *testing.T) {
	s := memoryShop(t)
	s.expect(`call Stock.find "" -send`, exitOK, "^Started the flow")
	testserver.Eventually(t, "the report", func() bool { return strings.Contains(s.expect("dlq list Stock.find", exitOK), "[report] unnamed") })
	s.expect("dlq reissue Stock.find -all -force", exitNo, "^0 dead letters reissued", "1 left; reissue is not possible: it reports a failure")
}

func TestDeletingAsksFirst(t *testing.T) {
	s := memoryShop(t)
	letters := s.refuse("item1", "item2", "pear", "plum")
	s.typed = "yes\n"
	s.expect("dlq delete Order.place -all", exitTrouble, "no terminal.*-yes")
	s.attended = true
	for _, s.typed = range []string{"", "\n", "no\n"} {
		s.expect("dlq delete Order.place -all", exitNo, `Delete 4 dead letters of Order.place for good\? \[y/N\]`, "nothing was deleted")
	}
	s.typed = "y\n"
	s.expect("dlq delete Order.place -group "+letters[0].Group, exitOK, "Delete 2 dead letters", "2 dead letters deleted")
	s.expect("dlq delete Order.place "+letters[2].ID, exitOK, "Delete 1 dead letter of", "1 dead letter deleted")
	s.attended = false
	s.expect("dlq delete Order.place -all -yes", exitOK, "^1 dead letter deleted")
}

func TestDeletingByMessageIDCoversOnlyWhatItAsked(t *testing.T) {
	s := memoryShop(t)
	s.check(errors.Join(s.bury("m1", "first"), s.bury("m1", "second")))
	s.attended, s.typed = true, "y\n"
	if output := s.expect("dlq delete Order.place m2", exitNo, "no letter found for 1 id: m2"); strings.Contains(output, "y/N") {
		t.Errorf("it asked about nothing: %s", output)
	}
	s.meanwhile = func() {
		if err := s.bury("m1", "later"); err != nil {
			t.Error(err)
		}
	}
	s.expect("dlq delete Order.place m1", exitOK, "Delete 2 dead letters of", "^2 dead letters deleted")
	if left := s.letters(); len(left) != 1 || left[0].Error != "later" {
		t.Errorf("the letters left are %+v, want only the later one", left)
	}
}

func TestActionsRefuseAStage(t *testing.T) {
	s := memoryShop(t)
	id := s.refuse("pear")[0].ID
	for _, action := range []string{"delete -yes", "reissue", "mute", "unmute"} {
		s.expect("dlq "+action+" Order.place:Reserve -all", exitTrouble, "Order.place:Reserve is a stage.* give Order.place,")
	}
	s.expect("dlq show Order.place:Reserve "+id, exitOK, "no price for pear")
}

func TestActionsAreLogged(t *testing.T) {
	s := memoryShop(t)
	s.refuse("pear")
	for commandLine, want := range map[string]string{
		"dlq delete Order.place -all -yes": `"acting on dead letters","action":"delete".*\n.*"acted on dead letters".*"done":1`,
		"pause Stock.find -expect 1":       `"sending a command","action":"pause".*\n.*"command sent".*"obeyed":1`,
		`call Stock.find "pear" -send`:     `"calling an endpoint","endpoint":"Stock.find"`,
		"dlq list Order.place":             `^$`,
	} {
		_, stdout, stderr := s.run(strings.Fields(commandLine + " -json")...)
		if !regexp.MustCompile(want).MatchString(stderr) || !json.Valid([]byte(stdout)) {
			t.Errorf("matsctl %s printed %q, and logged %q", commandLine, stdout, stderr)
		}
	}
}

func TestMessageTextStaysText(t *testing.T) {
	s := memoryShop(t)
	const hostile = "a\x1b]0;title\x07\r\u009b2J\u202eb\u2066\u200b\x7f\u2028\U000e0041\nStage  forged"
	l := s.refuse(hostile)[0]
	if want := "web:" + hostile; l.TraceID != want {
		t.Fatalf("-json gave the trace id %q, want %q", l.TraceID, want)
	}
	for _, args := range [][]string{
		{"dlq", "list", "Order.place"}, {"dlq", "show", "Order.place", l.ID}, {"dlq", "show", "Order.place", l.ID, "-json"},
		{"dlq", "reissue", "Order.place", "\xff" + hostile}, {"dlq", "reissue", "Order.place", hostile, "-json"}, {"call", "Stock.find", `"\u202e\u009b"`},
		{"dlq", "mute", "Order.place", "-all", "-why", hostile}, {"dlq", "list", "Order.place", "-muted"}, {"dlq", "show", "Order.place", l.ID, "-muted"},
	} {
		_, stdout, stderr := s.run(args...)
		output := stdout + stderr
		if output == "" || !utf8.ValidString(output) || strings.Contains(output, "\nStage  forged") ||
			strings.ContainsFunc(output, func(r rune) bool { return !unicode.IsGraphic(r) && r != '\n' }) {
			t.Errorf("matsctl %q printed %q", args, output)
		}
	}
}

func TestSteering(t *testing.T) {
	s := memoryShop(t)
	s.expect("pause Order.place -expect 1", exitOK, "^shop .* Order.place +obeyed$")
	s.expect("concurrency Stock.find 7 -expect 1 -node shop", exitOK, "obeyed")
	s.expect("nodes -expect 1", exitOK, "^shop .* 2 +1 +ok$")
	s.expect("nodes -stages -expect 1", exitOK, "Order.place .* paused$", "Stock.find +string +7 ")
	s.expect(`call Order.place "pear" -send`, exitOK)
	s.expectSoon("queues Order", exitOK, "^Order.place +1 +0 +0 .* no consumer$")
	s.expect("resume Order.place -expect 1 -json", exitOK, `"failed": \[\]`)
	testserver.Eventually(t, "the order to be taken", func() bool { return len(s.letters()) == 1 })

	s.expect("concurrency Stock.find 99999999 -expect 1", exitNo, "1 of 1 replicas did not obey")
	s.expect("pause Order.plaec -wait 1ms", exitNo, "no replica that hosts Order.plaec answered")
	s.expect("nodes -prefix other. -wait 1ms", exitNo, "no replica answered")
	s.expect("queues -prefix other.", exitNo, "check -prefix")
}

func TestCallAndTrace(t *testing.T) {
	s := memoryShop(t)
	s.expect(`call Stock.find "pear"`, exitOK, "^\\[\n  \"pear\"\n\\]$")
	s.typed = `"plum"`
	s.expect("call Stock.find - -json -trace-id mine", exitOK, `"traceId": "mine"`, `"stage": "Stock.find"`, `"plum"`)
	s.expect(`call Stock.find ""`, exitNo, "the endpoint failed: unnamed: say what")
	s.expect(`call Stock.fnid ""`, exitNo, "there is no queue mats.Stock.fnid")
	s.expect(`call Stock.find pear`, exitTrouble, "not JSON")

	var window time.Duration // grows until the machine is quick enough for it
	edge := regexp.MustCompile(`(?m)^Stock.find +matsctl \(caller\) .* [1-9]\d* +0 +0 +0$`)
	testserver.Eventually(t, "the trace to show a call", func() bool {
		s.expect(`call Stock.find "pear"`, exitOK)
		window += 100 * time.Millisecond
		_, stdout, _ := s.run("trace", "Stock", "-for", window.String())
		return edge.MatchString(stdout)
	})
	testserver.Eventually(t, "the trace to doubt a name", func() bool {
		window += 100 * time.Millisecond
		return strings.Contains(s.expect("trace Nope -for "+window.String(), exitNo), `know no service, endpoint, stage, topic or app named "Nope"`)
	})
}
