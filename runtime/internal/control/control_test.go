package control

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/google/uuid"

	"github.com/matsgen/matsgen/runtime/driver"
)

type recordingConn struct {
	driver.Conn
	published []driver.Message
}

func (c *recordingConn) Publish(_ context.Context, m driver.Message, _ func(error)) {
	c.published = append(c.published, m)
}

func TestAnAgentRunsAndAnswersOnlyWhatConcernsItsNode(t *testing.T) {
	for command, want := range map[*Command]struct{ ran, answer string }{
		{Action: Pause, Target: "A.a"}:                          {"pause A.a", `"stages":["A.a"]`},
		{Action: Pause, Target: "A.a", Node: "app"}:             {"pause A.a", `"app":"app"`},
		{Action: Resume, Target: "A.a", Node: "replica"}:        {"resume A.a", `"replica":"replica"`},
		{Action: Pause, Target: "A.a", Node: "other"}:           {},
		{Action: Pause, Target: "B.b"}:                          {},
		{Action: SetConcurrency, Target: "A.a", Concurrency: 3}: {"concurrency 3", `"error":"too many"`},
		{Action: Describe}:                                      {"", `"description":{"retries":true}`},
		{Action: Describe, Target: "A.a"}:                       {"", `"description":{"retries":false}`},
		{Action: Summarize}:                                     {"", `"edges":[]`},
		{Action: "explode"}:                                     {"", `is unknown to this version`},
	} {
		conn, ran := &recordingConn{}, ""
		agent := Agent{
			App: "app", Replica: "replica", Conn: conn, Logger: slog.New(slog.DiscardHandler), Traffic: &Traffic{Clock: &setClock{}},
			Stages:   func(target string) []string { return map[string][]string{"A.a": {"A.a"}}[target] },
			Describe: func(retries bool) ([]byte, error) { return fmt.Appendf(nil, `{"retries":%t}`, retries), nil },
			Pause:    func(_ context.Context, c Command) error { ran = string(c.Action) + " " + c.Target; return nil },
			SetConcurrency: func(_ context.Context, _ string, n int) error {
				ran = "concurrency " + strconv.Itoa(n)
				return errors.New("too many")
			},
		}
		command.ID, command.ReplyTo = "id", "tool"
		body, _ := json.Marshal(command)
		if err := agent.Hear(t.Context(), body); err != nil || ran != want.ran || (conn.published == nil) != (want.answer == "") {
			t.Errorf("%s ran %q, and gave %d answers and %v", body, ran, len(conn.published), err)
		}
		for _, m := range conn.published {
			answer := string(m.Body)
			if m.To != (driver.Queue{Name: "tool", Kind: driver.Private}) || !strings.Contains(answer, `"command":"id"`) || !strings.Contains(answer, want.answer) {
				t.Errorf("%s sent %s to %v", body, answer, m.To)
			}
		}
	}
}

type setClock struct {
	driver.Clock
	elapsed time.Duration
}

func (c *setClock) Now() time.Time { return time.UnixMilli(0).Add(c.elapsed) }

func TestTrafficIsCountedOnlyWhileAToolAsksForIt(t *testing.T) {
	clock := &setClock{}
	traffic, hop := Traffic{Clock: clock}, Hop{From: "a", To: "b"}
	if traffic.Watched() {
		t.Error("it is watched from the start")
	}
	traffic.Summarize()
	for n := int64(1); n <= 3; n++ { // Each question renews the lease.
		clock.elapsed += watchLease - 1
		traffic.Count(Edge{hop, 1, 2, 3, 4, 5})
		if got := traffic.Summarize(); got.Since != 0 || !slices.Equal(got.Edges, []Edge{{hop, n, 2 * n, 3 * n, 4 * n, 5 * n}}) || !traffic.Watched() {
			t.Fatalf("after %d counts, the summary is %+v", n, got)
		}
	}
	clock.elapsed += watchLease
	if traffic.Count(Edge{Hop: hop, Succeeded: 1}); traffic.Watched() {
		t.Error("it is still watched after the lease")
	}
	if got := traffic.Summarize(); len(got.Edges) > 0 || got.Since != clock.elapsed.Milliseconds() {
		t.Errorf("the next watch begins with %+v", got)
	}
}

func TestTrafficSaysWhenItHasTooManyEdges(t *testing.T) {
	traffic := Traffic{Clock: &setClock{}}
	traffic.Summarize()
	for i := range maxEdges + 1 {
		traffic.Count(Edge{Hop: Hop{From: strconv.Itoa(i)}})
	}
	if got := traffic.Summarize(); !got.Partial || len(got.Edges) != maxEdges {
		t.Errorf("it has %d edges; partial: %t", len(got.Edges), got.Partial)
	}
}

func TestAWaitingQueryIsAnsweredWithTheFlowsThatAreWaitedFor(t *testing.T) {
	waited := uuid.New()
	isWaited := func(id uuid.UUID) bool { return id == waited }
	query, _ := json.Marshal(WaitingQuery{ID: "id", ReplyTo: "tool", Flows: []uuid.UUID{uuid.New(), waited}})
	want := fmt.Sprintf(`{"answers":"id","waiting":["%s"]}`, waited)
	if answer, asked := AnswerWaiting(query, isWaited); !asked || answer.To.Name != "tool" || string(answer.Body) != want {
		t.Errorf("got %s for %v; asked: %t", answer.Body, answer.To, asked)
	}
	if _, asked := AnswerWaiting([]byte(`{"v":1}`), isWaited); asked {
		t.Error("another message passed for a query")
	}
}
