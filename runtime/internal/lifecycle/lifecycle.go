// Package lifecycle is the state of a node, and the work that its stop has to wait for.
package lifecycle

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"
)

// ErrNotRunning is wrapped by errors from a node that has not started, or has stopped.
var ErrNotRunning = errors.New("the node is not running")

// startPatience lets `go node.Run(ctx)` be followed at once by a send.
const startPatience = 2 * time.Second

// A State is a step in a node's life. A node only moves forward, and one that is stopped
// early skips to Draining.
type State int

const (
	// Created is when endpoints are hosted.
	Created State = iota
	// Starting is when the node connects to the broker and the database.
	Starting
	// Connected is when flows may start, while the queues are being declared.
	Connected
	// Running is when every stage is receiving.
	Running
	// Draining is when stages take no more messages, and those that run finish.
	Draining
	// Closing is when no more flows may start, and the sends under way finish.
	Closing
	// Disconnecting is when whatever still runs is abandoned.
	Disconnecting
	// Stopped is the end.
	Stopped
)

// A Life is the state of one node. It is safe for concurrent use.
type Life struct {
	// Workers are the goroutines that end at Draining.
	Workers sync.WaitGroup
	// Senders are the sends from outside stages, and the goroutines that end at Closing.
	Senders sync.WaitGroup

	mu    sync.RWMutex
	state State
	until [Stopped + 1]context.Context
	reach [Stopped + 1]context.CancelFunc
}

type ownerKey struct{}

// New returns the Life of a node that has just been created.
func New() *Life {
	l := &Life{}
	base := context.WithValue(context.Background(), ownerKey{}, l)
	for state := range l.until {
		l.until[state], l.reach[state] = context.WithCancel(base)
	}
	l.reach[Created]()
	return l
}

// Advance moves on to a state, unless the node is past it, and returns the state it was in.
func (l *Life) Advance(to State) (from State) {
	l.mu.Lock()
	defer l.mu.Unlock()
	from = l.state
	for l.state < to {
		l.state++
		l.reach[l.state]()
	}
	return from
}

// State returns the present state.
func (l *Life) State() State {
	l.mu.RLock()
	defer l.mu.RUnlock()
	return l.state
}

// Until returns a context that ends when the node reaches or skips a state.
func (l *Life) Until(state State) context.Context { return l.until[state] }

// Owns reports whether ctx derives from one of Until, and so belongs to the node's own work.
func (l *Life) Owns(ctx context.Context) bool { return ctx.Value(ownerKey{}) == l }

// BeginSend waits for the node to be connected, and adds a send to Senders. Unless it
// fails, the caller must call Senders.Done.
func (l *Life) BeginSend(ctx context.Context) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	for connected := l.until[Connected]; connected.Err() == nil; {
		select {
		case <-connected.Done():
		case <-ctx.Done():
			return fmt.Errorf("%w yet: %w", ErrNotRunning, ctx.Err())
		case <-time.After(startPatience):
			if l.State() == Created {
				return fmt.Errorf("%w: call Start or Run first", ErrNotRunning)
			}
		}
	}
	l.mu.RLock()
	defer l.mu.RUnlock()
	if l.state >= Closing {
		return ErrNotRunning
	}
	l.Senders.Add(1)
	return nil
}
