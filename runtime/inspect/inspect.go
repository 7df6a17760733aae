// Package inspect is a read-only page about one node, for a service's own admin
// site: its endpoints and stages, how they are hosted, and how they are doing.
package inspect

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	_ "embed"
	"encoding/base64"
	"fmt"
	"html/template"
	"maps"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/matsgen/matsgen/runtime/mats"
	"github.com/matsgen/matsgen/runtime/printable"
)

var (
	//go:embed page.html
	pageText string
	//go:embed page.css
	style string

	page = template.Must(template.New("page").Funcs(template.FuncMap{
		"style":  func() template.CSS { return template.CSS(style) },
		"millis": millis,
	}).Parse(pageText))
)

type view struct {
	mats.Description
	Statistics *statistics
	Samples    int
	Since      time.Time
}

// New returns the page of a node, and counts its work from then on. It answers at any
// path. It shows no message's contents, but it does show the text of errors,
// and it asks for no password: mount it behind your own.
func New(node *mats.Node) http.Handler {
	stats, since := newStatistics(), time.Now()
	node.Intercept(mats.Interceptor{Complete: stats.record})
	sum := sha256.Sum256([]byte(style))
	policy := "default-src 'none'; style-src 'sha256-" + base64.StdEncoding.EncodeToString(sum[:]) + "'"

	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method != http.MethodGet && r.Method != http.MethodHead {
			w.Header().Set("Allow", "GET, HEAD")
			http.Error(w, "this page is read-only", http.StatusMethodNotAllowed)
			return
		}
		d := node.Describe()
		slices.SortStableFunc(d.Stages, func(a, b mats.StageDescription) int { return cmp.Compare(a.Endpoint, b.Endpoint) })
		var body bytes.Buffer
		if err := page.Execute(&body, view{d, stats, maxSamples, since}); err != nil {
			http.Error(w, err.Error(), http.StatusInternalServerError)
			return
		}
		w.Header().Set("Content-Type", "text/html; charset=utf-8")
		w.Header().Set("Content-Security-Policy", policy)
		w.Header().Set("Cache-Control", "no-store")
		_, _ = body.WriteTo(w) // the reader has gone
	})
}

func millis(d time.Duration) string {
	ms := d.Seconds() * 1000
	if ms >= 100 {
		return fmt.Sprintf("%.0f", ms)
	}
	return fmt.Sprintf("%.1f", ms)
}

const (
	// maxSamples is how many of the latest runs the percentiles cover.
	maxSamples = 500
	// maxPeers and maxInitiations bound what is counted by names from outside.
	maxPeers       = 20
	maxInitiations = 500
	maxError       = 300
)

type statistics struct {
	mu          sync.Mutex
	stages      map[string]*tally
	initiations map[mats.Initiation]*tally
}

// A tally is the record of one stage, or of one kind of initiation.
type tally struct {
	verdicts           map[mats.Verdict]int
	Senders, Receivers map[string]int
	LastError          string
	LastErrorAt        time.Time
	// samples is a ring, and next the number that have been put in it.
	samples []sample
	next    int
}

// A sample is a run's time in queue, handler, commit and publish, and last its total.
type sample [5]time.Duration

func newStatistics() *statistics {
	return &statistics{stages: map[string]*tally{}, initiations: map[mats.Initiation]*tally{}}
}

func tallyOf[K comparable](all map[K]*tally, key K) *tally {
	if all[key] == nil {
		all[key] = &tally{verdicts: map[mats.Verdict]int{}, Senders: map[string]int{}, Receivers: map[string]int{}}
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
	t.verdicts[mats.DeadLettered] += c.Reports()
	if c.Err != nil && c.Verdict != mats.Failed {
		line, _, _ := strings.Cut(c.Err.Error(), "\n") // a panic's stack is in the log
		t.LastError, t.LastErrorAt = printable.Cut(line, maxError), time.Now()
	}
	if c.Verdict == mats.Aborted {
		return
	}
	if c.Received != nil {
		countPeer(t.Senders, c.Received.From)
	}
	for _, m := range c.Sent {
		countPeer(t.Receivers, m.To)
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
func snapshot[K comparable](s *statistics, all map[K]*tally, key K) tally {
	s.mu.Lock()
	defer s.mu.Unlock()
	t := *tallyOf(all, key)
	t.verdicts, t.Senders, t.Receivers = maps.Clone(t.verdicts), maps.Clone(t.Senders), maps.Clone(t.Receivers)
	t.samples = slices.Clone(t.samples)
	return t
}

func (s *statistics) Stage(id string) tally              { return snapshot(s, s.stages, id) }
func (s *statistics) Initiation(i mats.Initiation) tally { return snapshot(s, s.initiations, i) }

func (s *statistics) Initiations() []mats.Initiation {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.SortedFunc(maps.Keys(s.initiations), func(a, b mats.Initiation) int {
		return cmp.Or(cmp.Compare(a.To, b.To), cmp.Compare(a.Kind, b.Kind))
	})
}

func (t tally) Count(verdict mats.Verdict) int { return t.verdicts[verdict] }

type percentiles struct{ P50, P95, P99 time.Duration }

// Times has the percentiles of each part of a sample. They are nil until something has been timed.
func (t tally) Times() (all [len(sample{})]*percentiles) {
	if len(t.samples) == 0 {
		return all
	}
	times := make([]time.Duration, len(t.samples))
	rank := func(percent int) time.Duration { return times[(len(times)*percent+99)/100-1] }
	for part := range all {
		for i, s := range t.samples {
			times[i] = s[part]
		}
		slices.Sort(times)
		all[part] = &percentiles{rank(50), rank(95), rank(99)}
	}
	return all
}
