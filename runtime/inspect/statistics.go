package inspect

import (
	"context"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/matsgen/matsgen/runtime/mats"
	"github.com/matsgen/matsgen/runtime/printable"
)

const (
	// maxSamples is how many of the latest runs the percentiles cover.
	maxSamples = 500
	// maxPeers and maxInitiations bound what is counted by names from outside.
	maxPeers       = 20
	maxInitiations = 500
	maxError       = 300
)

type statistics struct {
	since time.Time

	mu          sync.Mutex
	stages      map[string]*tally
	initiations map[mats.Initiation]*tally
}

// A tally is the record of one stage, or of one kind of initiation.
type tally struct {
	verdicts map[mats.Verdict]int
	reports  int
	from, to map[string]int
	// samples is a ring, and next the number that have been put in it.
	samples []sample
	next    int

	lastError   string
	lastErrorAt time.Time
}

type sample struct{ queue, handler, commit, publish, total time.Duration }

func newStatistics() *statistics {
	return &statistics{since: time.Now(), stages: map[string]*tally{}, initiations: map[mats.Initiation]*tally{}}
}

func tallyOf[K comparable](all map[K]*tally, key K) *tally {
	if all[key] == nil {
		all[key] = &tally{verdicts: map[mats.Verdict]int{}, from: map[string]int{}, to: map[string]int{}}
	}
	return all[key]
}

func (s *statistics) record(_ context.Context, c *mats.Completion) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if c.Stage != "" {
		tallyOf(s.stages, c.Stage).add(c)
		return
	}
	key := c.Initiation
	if s.initiations[key] == nil && len(s.initiations) >= maxInitiations {
		key.To = others
	}
	tallyOf(s.initiations, key).add(c)
}

const others = "(others)"

func (t *tally) add(c *mats.Completion) {
	t.verdicts[c.Verdict]++
	t.reports += c.Reports()
	if c.Err != nil && c.Verdict != mats.Failed {
		line, _, _ := strings.Cut(c.Err.Error(), "\n") // a panic's stack is in the log
		t.lastError, t.lastErrorAt = printable.Cut(line, maxError), time.Now()
	}
	if c.Verdict == mats.Aborted {
		return
	}
	if c.Received != nil {
		countPeer(t.from, c.Received.From)
	}
	for _, m := range c.Sent {
		countPeer(t.to, m.To)
	}
	if len(t.samples) < maxSamples {
		t.samples = append(t.samples, sample{})
	}
	t.samples[t.next%maxSamples] = sample{c.Queue, c.Handler, c.Commit, c.Publish, c.Total}
	t.next++
}

func countPeer(peers map[string]int, name string) {
	if name = printable.Cut(name, maxError); peers[name] == 0 && len(peers) >= maxPeers {
		name = others
	}
	peers[name]++
}

// snapshot copies a tally, so that stages do not wait while it is worked on.
func (s *statistics) snapshot(find func() *tally) tally {
	s.mu.Lock()
	defer s.mu.Unlock()
	t := find()
	if t == nil {
		return tally{}
	}
	copied := *t
	copied.verdicts, copied.from, copied.to = maps.Clone(t.verdicts), maps.Clone(t.from), maps.Clone(t.to)
	copied.samples = slices.Clone(t.samples)
	return copied
}
