package socket

import (
	"context"
	"sync"

	"github.com/matsgen/matsgen/runtime/internal/serial"
	"github.com/matsgen/matsgen/runtime/mats"
	"github.com/matsgen/matsgen/runtime/socket/internal/eventlog"
	"github.com/matsgen/matsgen/runtime/socket/internal/replies"
)

// maxNoticed is the size of the largest reply that is sent to all replicas. A larger one is
// read from the database, by the replica that wants it.
const maxNoticed = 8 << 10

// A notice tells every replica what one of them has received. It only saves waiting
// for the next poll, so it may be lost.
type notice struct {
	// Answers are by the keys of their calls. One that is nil has been stored.
	Answers map[string]*replies.Answer `json:"answers,omitempty"`
	// Logs have the number of their last event.
	Logs map[eventlog.Log]int64 `json:"logs,omitempty"`
}

// A notifier publishes one notice at a time. What comes meanwhile shares the next.
type notifier struct {
	topic mats.Topic[notice]
	queue serial.Queue
	mu    sync.Mutex
	next  *notice
}

func (n *notifier) answer(call string, answer *replies.Answer) {
	n.add(func(next *notice) { next.Answers[call] = answer })
}

func (n *notifier) event(log eventlog.Log, seq int64) {
	n.add(func(next *notice) { next.Logs[log] = max(next.Logs[log], seq) })
}

func (n *notifier) add(change func(*notice)) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.next == nil {
		n.next = &notice{map[string]*replies.Answer{}, map[eventlog.Log]int64{}}
		n.queue.Add(1, n.publish)
	}
	change(n.next)
}

func (n *notifier) publish() {
	n.mu.Lock()
	next := *n.next
	n.next = nil
	n.mu.Unlock()
	ctx, cancel := context.WithTimeout(context.Background(), pollPeriod)
	defer cancel()
	_ = n.topic.Publish(ctx, next, mats.NonPersistent())
}
