package monitor

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/matsgen/matsgen/runtime/admin"
	"github.com/matsgen/matsgen/runtime/monitor/internal/display"
)

const (
	// fewBoxes are read anew for each search. Of more, only those whose depth has changed are.
	fewBoxes      = 40
	boxesAtOnce   = 4
	lettersPerBox = 10
)

type searchPage struct {
	Text string
	// Pending is set until the search has ended. It counts boxes.
	Pending *progress
	// Count letters match, in the Searched boxes. Forbidden ones were left out.
	Count, Searched, Forbidden int
	OnlyRunning                bool
	// Oldest is when the stalest of the boxes was read, and Ended when the search did.
	Oldest, Ended  time.Time
	Hits, Failures display.Part[hit]
	// Flows is the part of the matches in waiting that the reader may see.
	Flows   flowHits
	waiting flowMatches
}

// A hit is what a search made of one box.
type hit struct {
	Box     admin.Box
	At      time.Time
	Count   int
	Letters []*admin.Letter
	Err     error
}

// search looks for a text among the dead and muted letters of all endpoints, and among
// the flows and schedules.
func (m *Monitor) search(r *http.Request) (page, error) {
	text, since := r.Form.Get("q"), sinceOf(r)
	if strings.TrimSpace(text) == "" {
		return page{redirect: "dead"}, nil
	}
	answer := page{Template: "search", Title: "Search for “" + display.Shorten(text, 100) + "”"}
	m.scheduled.peek() // so that these are asked for meanwhile
	m.surveyor.replicas.peek()
	list, err := m.boxes.get(r.Context(), pageTime/2), error(progress{})
	if list.Err != nil {
		return page{}, list.Err
	} else if !list.At.IsZero() {
		allowed := slices.DeleteFunc(list.Value.Sorted(), func(box admin.Box) bool { return !m.access.mayRead(r, box.Endpoint) })
		key := fmt.Sprint(r.URL.RequestURI(), " ", allowed) // only those who may read the same boxes share a search
		var found searchPage
		found, err = lookUp(r.Context(), m.lookups, key, func(ctx context.Context, report reporter) (searchPage, error) {
			waiting := make(chan flowMatches)
			go func() { waiting <- searchFlows(ctx, m.client, text) }()
			p := m.indexes.search(ctx, list.Value, allowed, text, since, report)
			p.waiting = <-waiting
			return *p, nil
		})
		found.Flows = m.flowHits(r, text, found.waiting)
		answer.Body = found
	}
	if pending, ok := errors.AsType[progress](err); ok {
		answer.Body, answer.status, err = &searchPage{Text: text, Pending: &pending}, http.StatusAccepted, nil
	}
	return answer, err
}

func (s *indexes) search(ctx context.Context, list admin.BoxList, boxes []admin.Box, text string, since time.Time, report reporter) *searchPage {
	p := &searchPage{Text: text, Forbidden: len(list.Depths) - len(boxes), OnlyRunning: list.OnlyRunning, Oldest: time.Now()}
	reuse, all := len(boxes) > fewBoxes && !list.OnlyRunning, make([]hit, len(boxes))
	var group errgroup.Group
	group.SetLimit(boxesAtOnce)
	for i, box := range boxes {
		report(max(0, i-boxesAtOnce), len(boxes))
		group.Go(func() error {
			all[i] = s.searchBox(ctx, box, admin.Query{Text: text}, since, reuse, list.Depths[box])
			return nil
		})
	}
	_ = group.Wait() // none fails

	for _, h := range all {
		if h.Err != nil {
			p.Failures.Add(h, lettersPerBox)
			continue
		}
		if p.Searched, p.Count = p.Searched+1, p.Count+h.Count; h.Count > 0 {
			p.Hits.Add(h, maxCauses)
		}
		if h.At.Before(p.Oldest) {
			p.Oldest = h.At
		}
	}
	p.Ended = time.Now()
	return p
}

// searchBox may reuse an index, if that has as many letters as the broker counts.
func (s *indexes) searchBox(ctx context.Context, box admin.Box, q admin.Query, since time.Time, reuse bool, depth int) hit {
	var l *keptIndex
	var err error
	if reuse {
		l = firstToAnswer(q, s.current(box, since)...)
	}
	if l == nil || l.Total != depth {
		l, err = s.list(ctx, box, q, since, nil)
	}
	if err == nil && l.Arrived > 0 {
		l, err = s.list(ctx, box, q, l.At, nil)
	}
	if err != nil {
		return hit{Box: box, Err: err}
	}
	return hit{Box: box, At: l.At, Count: l.Count, Letters: slices.Clone(display.FirstOf(l.Letters, lettersPerBox).Items)}
}
