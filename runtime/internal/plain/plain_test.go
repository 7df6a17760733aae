package plain_test

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"log/slog"
	"strings"
	"testing"

	"github.com/google/uuid"

	"github.com/matsgen/matsgen/runtime/driver"
	"github.com/matsgen/matsgen/runtime/internal/flow"
	"github.com/matsgen/matsgen/runtime/internal/plain"
)

func envelope(t *testing.T, p driver.Plain, id, body string, now int64) *flow.Envelope {
	t.Helper()
	e, err := plain.Envelope(&driver.Message{ID: id, Headers: p.Headers(), Body: []byte(body)}, false, now)
	if err != nil {
		t.Fatal(err)
	}
	return e
}

func TestIDsFollowFromTheAddressAndTheMessageID(t *testing.T) {
	to := driver.Plain{To: "A.b"}
	first, again := envelope(t, to, "\xff1", "\uFEFF 1\r\n", 1), envelope(t, to, "\xff1", "2", 2)
	// Inboxes hold such ids, so the rule must never change.
	if want := uuid.NewSHA1(uuid.MustParse("5d0c7c0e-6f3b-4b53-9a35-0b6f1e7a8c21"), []byte("A.b \xff1")); first.ID != want || again.ID != want || first.Flow.ID != again.Flow.ID {
		t.Errorf("got the ids %v and %v, want %v", first.ID, again.ID, want)
	}
	if first.ID == envelope(t, to, "\xfe1", "1", 1).ID || first.ID == envelope(t, driver.Plain{To: "A.c"}, "\xff1", "1", 1).ID {
		t.Error("two messages share an id")
	}
	if string(first.Data) != "1" || first.Stack != nil {
		t.Errorf("got the data %q and the stack %v", first.Data, first.Stack)
	}
}

func TestUnfitTraceContextIsLeftOut(t *testing.T) {
	for p, want := range map[driver.Plain]int{
		{TraceParent: "p", TraceState: "s"}:                      2,
		{TraceParent: "p", TraceState: strings.Repeat("s", 513)}: 1,
		{TraceParent: "\xff", TraceState: "s"}:                   0,
	} {
		if got := envelope(t, p, "1", "1", 1).Properties; len(got) != want {
			t.Errorf("%.40v gave the properties %s", p, got)
		}
	}
}

func TestReplyMayNotGoToTheRuntimesQueues(t *testing.T) {
	for address, allowed := range map[string]bool{
		"amq.gen-a~b": true, "billing.replies": true, "mats.mine": true,
		"mats.A.b": false, "mats.A.b:C~dead": false, "mats.app~replies.1": false, "mats.mats~released-blobs": false, "mats.~delay.1ms": false,
		"mats.A.b\n": false, "\xff": false,
	} {
		if err := plain.CheckReplyTo(address, "mats."); (err == nil) != allowed {
			t.Errorf("%q: got %v", address, err)
		}
	}
}

// A scriptedConn fails the publishes of some kinds, and records all.
type scriptedConn struct {
	driver.Conn
	results map[driver.QueueKind]error
	sent    []driver.Message
}

func (*scriptedConn) Capabilities() driver.Capabilities { return driver.Capabilities{Plain: true} }

func (c *scriptedConn) Publish(_ context.Context, m driver.Message, done func(error)) {
	c.sent = append(c.sent, m)
	done(c.results[m.To.Kind])
}

func TestEventIsPublishedOnceBothOfItsFormsAre(t *testing.T) {
	tooLarge := &driver.TooLargeError{Size: 2, Limit: 1}
	for name, test := range map[string]struct {
		data    string
		results map[driver.QueueKind]error
		want    error
		sent    int
		warns   bool
	}{
		"both arrive":            {data: "a", sent: 2},
		"the envelope fails":     {data: "a", results: map[driver.QueueKind]error{driver.Topic: tooLarge}, want: tooLarge, sent: 2},
		"the copy fails":         {data: "a", results: map[driver.QueueKind]error{driver.PlainEvent: driver.ErrStuck}, want: driver.ErrStuck, sent: 2},
		"the copy is refused":    {data: "a", results: map[driver.QueueKind]error{driver.PlainEvent: tooLarge}, sent: 2, warns: true},
		"no broker could fit it": {data: strings.Repeat("a", flow.MaxWireSize), sent: 1, warns: true},
	} {
		t.Run(name, func(t *testing.T) {
			data, _ := json.Marshal(test.data)
			event, _ := flow.Start(flow.Initiation{Flow: flow.Identity{ID: uuid.New()}, To: "A.b", Event: true, Data: data}, 1)
			body, err := flow.Encode(event.Envelope)
			if err != nil {
				t.Fatal(err)
			}
			var log bytes.Buffer
			var results []error
			conn := &scriptedConn{results: test.results}
			plain.CopyEvents(conn, slog.New(slog.NewTextHandler(&log, nil))).Publish(t.Context(),
				driver.Message{To: driver.Queue{Name: "A.b", Kind: driver.Topic}, Body: body}, func(err error) { results = append(results, err) })
			if len(results) != 1 || !errors.Is(results[0], test.want) || len(conn.sent) != test.sent || (log.Len() > 0) != test.warns {
				t.Fatalf("got the results %v for %d messages, and the log %q", results, len(conn.sent), &log)
			}
			if last := conn.sent[len(conn.sent)-1]; test.sent == 2 && (last.ID != event.Envelope.ID.String() || !bytes.Equal(last.Body, data)) {
				t.Errorf("the copy is %+v", last)
			}
		})
	}
}
