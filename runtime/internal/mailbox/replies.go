package mailbox

import (
	"context"
	"sync"

	"github.com/matsgen/matsgen/runtime/driver"
)

// Replies is a table of those who wait for replies of type R, by key, and the mailbox
// that the replies come to. The mailbox gets its queue at first use, since many
// processes never ask for a reply. It is safe for concurrent use.
type Replies[K comparable, R any] struct {
	mailbox *Mailbox
	wanted  chan struct{}
	want    func() // closes wanted, once

	mu      sync.Mutex
	waiters map[K]waiter[R]
}

type waiter[R any] struct {
	receive func(R)
	once    bool
}

// NewReplies returns an empty table, which takes over running the mailbox.
func NewReplies[K comparable, R any](m *Mailbox) *Replies[K, R] {
	r := &Replies[K, R]{mailbox: m, wanted: make(chan struct{}), waiters: map[K]waiter[R]{}}
	r.want = sync.OnceFunc(func() { close(r.wanted) })
	return r
}

// Run waits for the first call of Address, and then hands each message to receive until
// ctx ends. It is for receive to decode the message and call Deliver.
func (r *Replies[K, R]) Run(ctx context.Context, receive func(body []byte)) {
	select {
	case <-r.wanted:
		r.mailbox.Run(ctx, func(m driver.Message) { receive(m.Body) })
	case <-ctx.Done():
		unopened := r.mailbox.current.Load()
		unopened.err = ctx.Err()
		close(unopened.done)
	}
}

// Address returns where replies are to be sent. It waits for Run to have a queue.
func (r *Replies[K, R]) Address(ctx context.Context) (Address, error) {
	r.want()
	return r.mailbox.Address(ctx)
}

// First returns a channel that gets the first reply for key, which ends the wait.
func (r *Replies[K, R]) First(key K) <-chan R {
	first := make(chan R, 1)
	r.add(key, waiter[R]{receive: func(reply R) { first <- reply }, once: true})
	return first
}

// Each has receive called with every reply for key, until Forget. It must not block.
func (r *Replies[K, R]) Each(key K, receive func(R)) { r.add(key, waiter[R]{receive: receive}) }

func (r *Replies[K, R]) add(key K, w waiter[R]) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.waiters[key] = w
}

// Deliver gives a reply to whoever waits for key, and reports whether anyone did.
func (r *Replies[K, R]) Deliver(key K, reply R) bool {
	r.mu.Lock()
	w, waiting := r.waiters[key]
	if w.once {
		delete(r.waiters, key)
	}
	r.mu.Unlock()
	if waiting {
		w.receive(reply)
	}
	return waiting
}

// Forget ends the wait for key. It reports false if the wait had ended already, and
// the channel of First then gets the reply that ended it.
func (r *Replies[K, R]) Forget(key K) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	_, waiting := r.waiters[key]
	delete(r.waiters, key)
	return waiting
}

// Waiting reports whether anyone waits for key.
func (r *Replies[K, R]) Waiting(key K) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	_, waiting := r.waiters[key]
	return waiting
}

// Len counts the waits.
func (r *Replies[K, R]) Len() int {
	r.mu.Lock()
	defer r.mu.Unlock()
	return len(r.waiters)
}
