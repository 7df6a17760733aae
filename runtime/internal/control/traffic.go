package control

import (
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/matsgen/matsgen/runtime/driver"
)

const (
	// watchLease is how long a node counts its traffic after a tool last asked.
	watchLease = time.Minute
	maxEdges   = 10_000
)

// Traffic counts the ways that a node's messages take, only while an operator is watching.
// It is safe for concurrent use.
type Traffic struct {
	Clock driver.Clock

	watched atomic.Bool
	mu      sync.Mutex
	edges   map[Hop]Edge
	partial bool
	since   time.Time
	until   time.Time
}

// Watched reports whether it is worth calling Count.
func (t *Traffic) Watched() bool { return t.watched.Load() }

// Summarize returns the counts so far, and keeps the counting going.
func (t *Traffic) Summarize() *Summary {
	t.mu.Lock()
	defer t.mu.Unlock()
	now := t.Clock.Now()
	if !now.Before(t.until) {
		t.edges, t.partial, t.since = map[Hop]Edge{}, false, now
	}
	t.until = now.Add(watchLease)
	t.watched.Store(true)
	edges := slices.AppendSeq([]Edge{}, maps.Values(t.edges))
	return &Summary{Since: t.since.UnixMilli(), Partial: t.partial, Edges: edges}
}

// Count adds the counts of an edge to those of its hop.
func (t *Traffic) Count(more Edge) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if !t.Clock.Now().Before(t.until) {
		t.edges = nil
		t.watched.Store(false)
		return
	}
	sum, known := t.edges[more.Hop]
	if !known && len(t.edges) == maxEdges {
		t.partial = true
		return
	}
	t.edges[more.Hop] = Edge{
		more.Hop, sum.Succeeded + more.Succeeded, sum.Failed + more.Failed, sum.Retried + more.Retried,
		sum.DeadLettered + more.DeadLettered, sum.Reports + more.Reports,
	}
}
