package mats

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/matsgen/matsgen/runtime/internal/control"
	"github.com/matsgen/matsgen/runtime/internal/flow"
)

const (
	// watchLease is how long a node counts its traffic after a tool last asked.
	watchLease = time.Minute
	maxEdges   = 10_000
)

// traffic counts the ways that messages take, only while an operator is watching.
type traffic struct {
	mu sync.Mutex
	// edges is nil while nobody is.
	edges   map[control.Hop]*control.Edge
	partial bool
	since   time.Time
	askedAt time.Time
}

// summarize returns the counts so far, and keeps the counting going.
func (n *Node) summarize() *control.Summary {
	t := &n.traffic
	t.mu.Lock()
	defer t.mu.Unlock()
	t.askedAt = n.clock.Now()
	if t.edges == nil {
		t.edges, t.partial, t.since = map[control.Hop]*control.Edge{}, false, t.askedAt
		counter := &Interceptor{Complete: t.count}
		n.mu.Lock()
		n.addInterceptor(counter)
		n.mu.Unlock()
		n.stopCountingLater(counter)
	}
	summary := &control.Summary{Since: t.since.UnixMilli(), Partial: t.partial, Edges: make([]control.Edge, 0, len(t.edges))}
	for _, edge := range t.edges {
		summary.Edges = append(summary.Edges, *edge)
	}
	return summary
}

// stopCountingLater needs n.traffic.mu held.
func (n *Node) stopCountingLater(counter *Interceptor) {
	t := &n.traffic
	askedAt := t.askedAt
	n.clock.At(askedAt.Add(watchLease), func() {
		t.mu.Lock()
		defer t.mu.Unlock()
		if t.askedAt.After(askedAt) {
			n.stopCountingLater(counter)
			return
		}
		t.edges = nil
		n.mu.Lock()
		defer n.mu.Unlock()
		n.interceptors.Store(new(slices.DeleteFunc(slices.Clone(*n.interceptors.Load()), func(i *Interceptor) bool { return i == counter })))
	})
}

func (t *traffic) count(_ context.Context, c *Completion) {
	if c.Stage == "" || c.Verdict == Aborted {
		return
	}
	hop := control.Hop{To: c.Stage}
	if c.Received != nil {
		hop.From, hop.Topic = flow.Cut(c.Received.From, 2*flow.MaxEndpointID), c.Received.Topic
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.add(hop, c.Verdict, c.Reports())
	for _, m := range c.Sent {
		if m.Route == ToCaller { // no stage will receive it
			t.add(control.Hop{From: c.Stage, To: m.To, Caller: true}, c.Verdict, 0)
		}
	}
}

func (t *traffic) add(hop control.Hop, verdict Verdict, reports int) {
	edge := t.edges[hop]
	if edge == nil {
		if t.edges == nil || len(t.edges) == maxEdges {
			t.partial = true
			return
		}
		edge = &control.Edge{Hop: hop}
		t.edges[hop] = edge
	}
	edge.Reports += int64(reports)
	switch verdict {
	case Succeeded:
		edge.Succeeded++
	case Failed:
		edge.Failed++
	case Retried:
		edge.Retried++
	case DeadLettered:
		edge.DeadLettered++
	}
}
