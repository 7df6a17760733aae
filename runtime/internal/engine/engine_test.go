package engine

import (
	"context"
	"log/slog"
	"math"
	"runtime"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"
	"weak"

	"github.com/matsgen/matsgen/runtime/driver"
	"github.com/matsgen/matsgen/runtime/internal/flow"
	"github.com/matsgen/matsgen/runtime/memory"
)

func TestRetryPausesDoubleUpToTheirLimit(t *testing.T) {
	for policy, want := range map[RetryPolicy][]time.Duration{
		{Attempts: 1, Delay: 1, MaxDelay: 100}:           nil,
		{Attempts: 4, Delay: 1, MaxDelay: 100}:           {1, 2, 4},
		{Attempts: 9, Delay: 3, MaxDelay: 3}:             {3},
		{Attempts: math.MaxInt32, Delay: 1, MaxDelay: 5}: {1, 2, 4, 5},
	} {
		if got := policy.pauses(); !slices.Equal(got, want) {
			t.Errorf("%+v has the pauses %v, want %v", policy, got, want)
		}
	}
	if got := DefaultRetry.pause(math.MaxInt32); got != DefaultRetry.MaxDelay {
		t.Errorf("after very many attempts, the pause is %v", got)
	}
}

func TestMillisRoundsUp(t *testing.T) {
	for d, want := range map[time.Duration]int64{-time.Second: 0, 0: 0, 1: 1, time.Millisecond: 1, time.Millisecond + 1: 2} {
		if got := Millis(d); got != want {
			t.Errorf("Millis(%v) = %d, want %d", d, got, want)
		}
	}
}

// A slowBroker holds back the confirmation of what is sent to the queue "Test.next".
type slowBroker struct {
	driver.Conn
	confirmations chan func(error)
}

func (b *slowBroker) Connect(ctx context.Context, client driver.Client) (_ driver.Conn, err error) {
	b.Conn, err = memory.New().Connect(ctx, client)
	return b, err
}

func (b *slowBroker) Publish(ctx context.Context, m driver.Message, done func(error)) {
	if m.To.Name == "Test.next" {
		b.confirmations <- done
	} else {
		b.Conn.Publish(ctx, m, done)
	}
}

type stoppedClock struct{ driver.Clock }

func (stoppedClock) Now() time.Time { return time.Unix(1, 0) }

// A value can be a thousand times the size of its message, and nothing bounds the sum of
// those that wait for a slow broker.
func TestAValueIsNotHeldWhileItsMessageAwaitsTheBroker(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		broker := &slowBroker{confirmations: make(chan func(error), 1)}
		n := New(Config{
			App: "test", Broker: broker, Clock: stoppedClock{}, Logger: slog.New(slog.DiscardHandler),
			StageError: func(err error) error { return err },
		})
		var value weak.Pointer[byte]
		handle := func(*Stage, int) (flow.Decision, error) {
			request := []byte(`"` + strings.Repeat("x", 1<<20) + `"`)
			value = weak.Make(&request[0])
			return flow.Goto{Target: "Test.next", Request: request}, nil
		}
		Host(n, "Test.first", handle, []func(*Hosting) error{func(h *Hosting) error { h.AtLeastOnce = true; return nil }}, OneStage(handle))
		if err := n.Start(t.Context()); err != nil {
			t.Fatal(err)
		}
		defer n.Stop(t.Context()) //nolint:errcheck // The context does not end before it.
		s, err := NewSend[int, SendOption](n, BySend, "Test.first", 1, nil)
		if err == nil {
			err = n.Send(t.Context(), s)
		}
		if err != nil {
			t.Fatal(err)
		}

		confirm := <-broker.confirmations
		defer confirm(nil)
		synctest.Wait()
		runtime.GC()
		if value.Value() != nil {
			t.Error("the value is still in memory")
		}
	})
}
