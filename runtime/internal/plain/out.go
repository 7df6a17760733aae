package plain

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"log/slog"
	"sync"

	"github.com/matsgen/matsgen/runtime/driver"
	"github.com/matsgen/matsgen/runtime/internal/flow"
)

// Reply returns the message that gives a caller the data or the failure of e.
func Reply(caller flow.PlainCaller, e *flow.Envelope, limit flow.SizeLimit) (driver.Message, error) {
	m := reply(caller, e)
	return m, limit.CheckSend(len(m.Body), "as a reply in plain JSON")
}

func reply(caller flow.PlainCaller, e *flow.Envelope) driver.Message {
	p, body := traceOf(e), e.Data
	p.ReplyTo, p.CorrelationID, p.Failure = caller.ReplyTo, string(caller.CorrelationID), e.Failure != nil
	if p.Failure {
		body, _ = json.Marshal(e.Failure) // Strings always encode.
	} else if len(body) == 0 { // The endpoint has no reply, and its caller learns only that it is done.
		body = []byte("null")
	}
	// The name keeps one caller's trouble from others. Unlike the address, it is fit for any table and log.
	digest := sha256.Sum256([]byte(caller.ReplyTo))
	to := driver.Queue{Name: flow.ReplyQueueStem(flow.PlainApp) + hex.EncodeToString(digest[:8]), Kind: driver.PlainReply}
	return driver.Message{To: to, ID: e.ID.String(), Headers: p.Headers(), Body: body}
}

func traceOf(e *flow.Envelope) driver.Plain {
	text := func(property string) (text string) {
		if value := e.Properties[property]; value == nil || json.Unmarshal(value, &text) != nil || !isTraceText(text) {
			return ""
		}
		return text
	}
	return driver.Plain{TraceParent: text(traceParent), TraceState: text(traceState)}
}

// CopyEvents returns a connection that publishes each event twice: as its envelope, and as plain
// JSON for subscribers in other languages. The publish succeeds once both have, so one outbox row
// does for the two.
func CopyEvents(conn driver.Conn, logger *slog.Logger) driver.Conn {
	if !conn.Capabilities().Plain {
		return conn
	}
	return copier{conn, logger}
}

type copier struct {
	driver.Conn
	logger *slog.Logger
}

func (c copier) Publish(ctx context.Context, m driver.Message, done func(error)) {
	if m.To.Kind == driver.Topic {
		if e, err := flow.Decode(m.Body); err == nil {
			c.publishEvent(ctx, m, e, done)
			return
		}
	}
	c.Conn.Publish(ctx, m, done)
}

func (c copier) publishEvent(ctx context.Context, m driver.Message, e *flow.Envelope, done func(error)) {
	report := afterBoth(done)
	traceID := e.Flow.TraceID
	copied := func(err error) {
		// Only the envelope is compressed. If that fits, the services in Go must get it, and only once.
		if _, tooLarge := errors.AsType[*driver.TooLargeError](err); tooLarge {
			c.logger.Warn("event is too large for subscribers in other languages", "topic", m.To.Name, "traceId", traceID, "error", err)
			err = nil
		}
		report(err)
	}
	c.Conn.Publish(ctx, m, report)
	if len(e.Data) > flow.MaxWireSize {
		copied(&driver.TooLargeError{Size: len(e.Data), Limit: flow.MaxWireSize})
		return
	}
	to := driver.Queue{Name: m.To.Name, Kind: driver.PlainEvent}
	c.Conn.Publish(ctx, driver.Message{To: to, ID: e.ID.String(), Headers: traceOf(e).Headers(), Body: e.Data}, copied)
}

// afterBoth returns a function whose second call calls done, with the first error of the two.
func afterBoth(done func(error)) func(error) {
	var (
		mu    sync.Mutex
		calls int
		first error
	)
	return func(err error) {
		mu.Lock()
		if calls++; first == nil {
			first = err
		}
		last := calls == 2
		mu.Unlock()
		if last {
			done(first)
		}
	}
}
