package admin

import (
	"strconv"
	"testing"
	"time"

	"github.com/matsgen/matsgen/runtime/internal/control"
)

func TestWatcherFoldsReplicas(t *testing.T) {
	w, now := newWatcher(2*time.Second), time.Now()
	hear := func(replica string, since, succeeded, retried int64) {
		edge := control.Edge{Hop: control.Hop{From: "web", To: "Order.place"}, Succeeded: succeeded, Retried: retried}
		w.record(control.Answer{Replica: replica, Summary: &control.Summary{Since: since, Edges: []control.Edge{edge}}}, now)
	}
	expect := func(when string, replicas int, want Edge) {
		t.Helper()
		want.From, want.To = "web", "Order.place"
		if g := w.graph(now); g.Replicas != replicas || len(g.Edges) != 1 || g.Edges[0] != want {
			t.Fatalf("%s: got %+v, want %d replicas and %+v", when, g, replicas, want)
		}
		now = now.Add(2 * time.Second)
	}
	hear("a", 1, 100, 0)
	hear("b", 1, 0, 0)
	expect("at first", 2, Edge{Succeeded: 100})
	hear("a", 1, 110, 2)
	hear("b", 1, 4, 0)
	expect("in traffic", 2, Edge{Succeeded: 114, Retried: 2, Rate: 8, ErrorRate: 1})
	hear("a", 2, 1, 0)
	expect("when a counts anew and b's answer is lost", 2, Edge{Succeeded: 115, Retried: 2, Rate: 2})
	hear("b", 1, 8, 0)
	expect("when b answers again", 2, Edge{Succeeded: 119, Retried: 2, Rate: 1})

	now = now.Add(time.Hour)
	hear("c", 3, 5, 0)
	expect("when c has replaced both", 1, Edge{Succeeded: 124, Retried: 2})
	if w.forget(now); len(w.replicas) != 1 || w.tallies != 1 {
		t.Fatalf("%d replicas and %d tallies are remembered, want only c's", len(w.replicas), w.tallies)
	}
}

func TestWatcherIsBounded(t *testing.T) {
	w, summary := newWatcher(time.Second), new(control.Summary)
	for i := range maxEdges + 1 {
		summary.Edges = append(summary.Edges, control.Edge{Hop: control.Hop{From: strconv.Itoa(i)}})
	}
	for i := range maxTallies/maxEdges + 1 {
		w.record(control.Answer{Replica: strconv.Itoa(i), Summary: summary}, time.Now())
	}
	if g := w.Graph(); len(g.Edges) != maxEdges || w.tallies != maxTallies || !g.Partial {
		t.Fatalf("got %d edges and %d tallies, partial: %t", len(g.Edges), w.tallies, g.Partial)
	}
}
