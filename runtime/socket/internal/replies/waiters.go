package replies

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/jmoiron/sqlx"
)

// A call is looked up after minPause, and then at pauses that double up to maxPause.
const (
	minPause = time.Second
	maxPause = 10 * time.Second
)

// Waiters are the calls that wait for their answers on one replica. It is safe for concurrent use.
type Waiters struct {
	db *sqlx.DB
	mu sync.Mutex
	// byID has several for a call if its client has reconnected before its old socket was seen to fail.
	byID map[string][]*waiter
}

type waiter struct {
	deliver    func(Answer)
	since, due time.Time
}

// NewWaiters returns waiters whose answers are stored in db.
func NewWaiters(db *sqlx.DB) *Waiters { return &Waiters{db: db, byID: map[string][]*waiter{}} }

// Add has deliver called once with the answer to a call, unless remove comes first. It must not block.
func (ws *Waiters) Add(id string, deliver func(Answer)) (remove func()) {
	now := time.Now()
	w := &waiter{deliver, now, now.Add(minPause)}
	ws.mu.Lock()
	defer ws.mu.Unlock()
	ws.byID[id] = append(ws.byID[id], w)
	return func() {
		ws.mu.Lock()
		defer ws.mu.Unlock()
		if ws.byID[id] = slices.DeleteFunc(ws.byID[id], func(other *waiter) bool { return other == w }); len(ws.byID[id]) == 0 {
			delete(ws.byID, id)
		}
	}
}

// Deliver gives an answer to those who wait for it here, and reports whether there were any.
func (ws *Waiters) Deliver(id string, answer Answer) bool {
	ws.mu.Lock()
	waiting := ws.byID[id]
	delete(ws.byID, id)
	ws.mu.Unlock()
	for _, w := range waiting {
		w.deliver(answer)
	}
	return len(waiting) > 0
}

// Check delivers the stored answer to a call, if it has one and is waited for here.
func (ws *Waiters) Check(ctx context.Context, id string) error {
	ws.mu.Lock()
	_, wanted := ws.byID[id]
	ws.mu.Unlock()
	if !wanted {
		return nil
	}
	return ws.check(ctx, []string{id})
}

// Poll checks the calls whose turn it is. That makes up for any notice that was lost.
func (ws *Waiters) Poll(ctx context.Context, now time.Time) error {
	var ids []string
	ws.mu.Lock()
	for id, waiting := range ws.byID {
		if w := waiting[len(waiting)-1]; !now.Before(w.due) {
			ids, w.due = append(ids, id), now.Add(min(now.Sub(w.since), maxPause))
		}
	}
	ws.mu.Unlock()
	return ws.check(ctx, ids)
}

func (ws *Waiters) check(ctx context.Context, ids []string) error {
	return load(ctx, ws.db, ids, func(id string, answer Answer) { ws.Deliver(id, answer) })
}
