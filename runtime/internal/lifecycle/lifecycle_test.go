package lifecycle

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"
)

func TestALifeMovesOnlyForwardAndEndsTheContextsThatItSkips(t *testing.T) {
	l := New()
	if first, second := l.Advance(Draining), l.Advance(Running); first != Created || second != Draining || l.State() != Draining {
		t.Errorf("it moved from %d and from %d to %d", first, second, l.State())
	}
	for state := Created; state <= Stopped; state++ {
		if ended := l.Until(state).Err() != nil; ended != (state <= Draining) {
			t.Errorf("the context until %d has ended: %t", state, ended)
		}
	}
}

func TestALifeOwnsOnlyItsOwnContexts(t *testing.T) {
	l := New()
	if !l.Owns(context.WithoutCancel(l.Until(Closing))) || l.Owns(New().Until(Closing)) || l.Owns(t.Context()) {
		t.Error("it is wrong about one")
	}
}

func TestWhenASendMayBegin(t *testing.T) {
	for name, c := range map[string]struct {
		// The node moves from one state to the other after 10 seconds.
		from, to State
		takes    time.Duration
		want     error
	}{
		"never started":   {Created, Created, startPatience, ErrNotRunning},
		"slow to connect": {Starting, Connected, 10 * time.Second, nil},
		"never connected": {Starting, Starting, time.Minute, context.DeadlineExceeded},
		"failed to start": {Starting, Stopped, 10 * time.Second, ErrNotRunning},
		"draining":        {Draining, Draining, 0, nil},
		"closing":         {Closing, Closing, 0, ErrNotRunning},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				l, began := New(), time.Now()
				l.Advance(c.from)
				time.AfterFunc(10*time.Second, func() { l.Advance(c.to) })
				ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
				defer cancel()
				err := l.BeginSend(ctx)
				if !errors.Is(err, c.want) || time.Since(began) != c.takes {
					t.Errorf("got %v after %v", err, time.Since(began))
				}
				if err == nil {
					l.Senders.Done() // This panics unless the send was counted.
				}
				l.Senders.Wait()
			})
		})
	}
}
