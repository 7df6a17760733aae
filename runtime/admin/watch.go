package admin

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/matsgen/matsgen/runtime/internal/control"
	"github.com/matsgen/matsgen/runtime/internal/outage"
)

const (
	maxEdges = 10_000
	// maxTallies bounds the counts that are remembered of all replicas together.
	maxTallies = 200_000
	// A replica is taken to have gone after missing this many rounds, and is forgotten
	// after forgetAfter.
	missedRounds = 3
	forgetAfter  = 10 * time.Minute
	// longestInterval stays within the minute for which a node keeps counting.
	longestInterval = 30 * time.Second
)

// A Graph is the traffic that the nodes have counted. They count only while someone
// watches, so it starts with the first watcher.
type Graph struct {
	// Edges are sorted by From, To and Topic.
	Edges []Edge `json:"edges"`
	// Since is when the first replica began to count, by its own clock. It is before
	// Watch if someone else was watching, and zero until a replica has answered.
	Since time.Time `json:"since,omitzero"`
	// Replicas counts those that are answering.
	Replicas int `json:"replicas"`
	// Partial says that there were too many edges to count them all.
	Partial bool `json:"partial,omitempty"`
	// Trouble says why the nodes could not be asked last time, if they could not.
	Trouble string `json:"trouble,omitempty"`

	hosted []hostedStage
	// described says that some replicas are answering, and that hosted has all that they host.
	described bool
}

// An Edge is a way that messages take, and how the runs ended that they led to.
type Edge struct {
	// From is a stage or an app. It is empty for messages that could not be read.
	From string `json:"from"`
	// Topic is set if the messages came by way of one.
	Topic string `json:"topic,omitempty"`
	// To is a stage or, if Caller is set, an app that waited in Call.
	To     string `json:"to"`
	Caller bool   `json:"caller,omitempty"`

	Succeeded int64 `json:"succeeded"`
	// Failed runs answered with a failure, and Retried ones had an error.
	Failed  int64 `json:"failed"`
	Retried int64 `json:"retried"`
	// DeadLettered counts the dead letters. Reports are those of them that tell of a
	// failure which had no caller, and the others are runs that gave up.
	DeadLettered int64 `json:"deadLettered"`
	Reports      int64 `json:"reports"`
	// Rate is the runs per second over the latest interval, and ErrorRate the retries
	// and dead letters.
	Rate      float64 `json:"rate"`
	ErrorRate float64 `json:"errorRate"`
}

// Runs counts the runs, however they ended.
func (e Edge) Runs() int64 { return e.Succeeded + e.Failed + e.Retried + e.DeadLettered - e.Reports }

// Sender is From, or a word for its absence.
func (e Edge) Sender() string { return cmp.Or(e.From, "(unreadable)") }

// A Watcher keeps a graph up to date. It is safe for concurrent use.
type Watcher struct {
	interval time.Duration
	trouble  atomic.Pointer[error]

	mu       sync.Mutex
	edges    map[control.Hop]*Edge
	replicas map[string]*replicaCounts
	hosted   map[hostedStage]bool
	since    time.Time
	tallies  int
	partial  bool
}

// replicaCounts is what one replica has said last.
type replicaCounts struct {
	since   int64
	heardAt time.Time
	tallies map[control.Hop]tally
	// described says that it has told what it hosts.
	described bool
}

type tally struct {
	control.Edge
	rate, errorRate float64
}

// Watch asks the nodes for their counts at once and then at each interval, until ctx
// ends or the client closes. The interval is at most 30 seconds, and 2 if zero.
func (c *Client) Watch(ctx context.Context, interval time.Duration) *Watcher {
	if interval <= 0 {
		interval = 2 * time.Second
	}
	w := newWatcher(min(interval, longestInterval))
	go c.watch(ctx, w)
	return w
}

func newWatcher(interval time.Duration) *Watcher {
	return &Watcher{interval: interval, edges: map[control.Hop]*Edge{}, replicas: map[string]*replicaCounts{}, hosted: map[hostedStage]bool{}}
}

func (c *Client) watch(ctx context.Context, w *Watcher) {
	ctx, cancel := outage.Until(ctx, c.life)
	defer cancel()
	// All rounds share an id, so that a slow answer still counts.
	id := c.expectAnswers(ctx, func(a control.Answer) { w.record(a, time.Now()) })
	for rounds := time.Tick(w.interval); ctx.Err() == nil; {
		err := c.send(ctx, control.Command{ID: id, Action: control.Summarize})
		if err == nil && !w.Graph().described { // what a replica hosts never changes
			err = c.send(ctx, control.Command{ID: id, Action: control.Describe})
		}
		if ctx.Err() == nil {
			w.trouble.Store(&err)
		}
		select {
		case <-rounds:
			w.forget(time.Now())
		case <-ctx.Done():
		}
	}
	if cause := context.Cause(c.life); cause != nil {
		w.trouble.Store(&cause)
	}
}

// record adds what a replica has counted since its last answer.
func (w *Watcher) record(a control.Answer, now time.Time) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if a.Summary == nil {
		w.recordStages(a)
		return
	}
	r := w.replicas[a.Replica]
	if r == nil && len(w.replicas) == maxReplicas {
		w.partial = true
		return
	}
	if r == nil || r.since != a.Summary.Since { // it has started to count anew
		w.drop(a.Replica)
		r = &replicaCounts{since: a.Summary.Since, tallies: map[control.Hop]tally{}}
		w.replicas[a.Replica] = r
		if since := time.UnixMilli(r.since); w.since.IsZero() || since.Before(w.since) {
			w.since = since
		}
	}
	// Answers that were held up come in a burst, which is no measure of time.
	seconds := max(now.Sub(r.heardAt), w.interval).Seconds()
	w.partial = w.partial || a.Summary.Partial
	for _, counted := range a.Summary.Edges {
		before, known := r.tallies[counted.Hop]
		edge := w.edges[counted.Hop]
		if !known && w.tallies == maxTallies || edge == nil && len(w.edges) == maxEdges {
			w.partial = true
			continue
		}
		if !known {
			w.tallies++
		}
		if edge == nil {
			edge = &Edge{From: counted.From, Topic: counted.Topic, To: counted.To, Caller: counted.Caller}
			w.edges[counted.Hop] = edge
		}
		t := tally{Edge: counted}
		if runs, errs := edge.add(before.Edge, counted); !r.heardAt.IsZero() {
			t.rate, t.errorRate = float64(runs)/seconds, float64(errs)/seconds
		}
		r.tallies[counted.Hop] = t
	}
	r.heardAt = now
}

// recordStages notes what a replica hosts, and needs w.mu held. Like the edges, that outlasts the replica.
func (w *Watcher) recordStages(a control.Answer) {
	if r := w.replicas[a.Replica]; r != nil {
		r.described = true
	}
	for _, stage := range descriptionOf(a).Stages {
		if len(w.hosted) < maxTallies {
			w.hosted[hostedStage{a.App, stage.ID, stage.Topic}] = true
		}
	}
}

// add returns how many runs and errors came between two counts.
func (e *Edge) add(before, after control.Edge) (runs, errs int64) {
	grow := func(total *int64, by int64) int64 {
		*total += max(by, 0)
		return max(by, 0)
	}
	errs = grow(&e.Retried, after.Retried-before.Retried) + grow(&e.DeadLettered, after.DeadLettered-before.DeadLettered)
	runs = errs + grow(&e.Succeeded, after.Succeeded-before.Succeeded) + grow(&e.Failed, after.Failed-before.Failed)
	return runs, errs + grow(&e.DeadLettered, grow(&e.Reports, after.Reports-before.Reports))
}

func (w *Watcher) forget(now time.Time) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for name, r := range w.replicas {
		if now.Sub(r.heardAt) > forgetAfter {
			w.drop(name)
		}
	}
}

func (w *Watcher) drop(replica string) {
	if r := w.replicas[replica]; r != nil {
		w.tallies -= len(r.tallies)
		delete(w.replicas, replica)
	}
}

// Graph returns the traffic so far. It does no I/O.
func (w *Watcher) Graph() Graph { return w.graph(time.Now()) }

func (w *Watcher) graph(now time.Time) Graph {
	w.mu.Lock()
	defer w.mu.Unlock()
	g := Graph{Edges: make([]Edge, 0, len(w.edges)), Since: w.since, Partial: w.partial, hosted: slices.Collect(maps.Keys(w.hosted))}
	if err := w.trouble.Load(); err != nil && *err != nil {
		g.Trouble = (*err).Error()
	}
	places := make(map[control.Hop]int, len(w.edges))
	for hop, edge := range w.edges {
		places[hop], g.Edges = len(g.Edges), append(g.Edges, *edge)
	}
	for _, r := range w.replicas {
		if now.Sub(r.heardAt) > missedRounds*max(w.interval, time.Second) {
			continue
		}
		g.Replicas++
		g.described = r.described && (g.described || g.Replicas == 1)
		for hop, t := range r.tallies {
			edge := &g.Edges[places[hop]]
			edge.Rate, edge.ErrorRate = edge.Rate+t.rate, edge.ErrorRate+t.errorRate
		}
	}
	slices.SortFunc(g.Edges, func(a, b Edge) int {
		return cmp.Or(cmp.Compare(a.From, b.From), cmp.Compare(a.To, b.To), cmp.Compare(a.Topic, b.Topic))
	})
	return g
}
