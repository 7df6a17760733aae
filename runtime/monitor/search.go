package monitor

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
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
}

// A hit is what a search made of one box.
type hit struct {
	Box     admin.Box
	At      time.Time
	Count   int
	Letters []*admin.Letter
	Err     error
}

// search looks for a text among the dead and muted letters of all endpoints.
func (m *Monitor) search(r *http.Request) (page, error) {
	text, since := strings.TrimSpace(r.Form.Get("q")), sinceOf(r)
	if text == "" {
		return page{redirect: "dead"}, nil
	}
	answer := page{Template: "search", Title: "Letters that match “" + display.Shorten(text, 100) + "”", Tab: "dead"}
	p, pending := &searchPage{Text: text}, &progress{}
	if list := m.boxes.get(r.Context(), pageTime/2); list.Err != nil {
		return page{}, list.Err
	} else if !list.At.IsZero() {
		allowed := slices.DeleteFunc(list.Value.Sorted(), func(box admin.Box) bool { return !m.access.mayRead(r, box.Endpoint) })
		// Only those who may read the same boxes share a search.
		found, unfinished, err := lookUp(r.Context(), m.lookups, fmt.Sprint(r.URL.RequestURI(), " ", allowed), func(ctx context.Context, report reporter) (*searchPage, error) {
			return m.indexes.search(ctx, list.Value, allowed, text, since, report), nil
		})
		if err != nil {
			return page{}, err
		}
		if pending = unfinished; pending == nil {
			p = found
		}
	}
	if answer.Body = p; pending != nil {
		p.Pending, answer.Retry, answer.status = pending, true, http.StatusAccepted
	}
	return answer, nil
}

func (s *indexes) search(ctx context.Context, list admin.BoxList, boxes []admin.Box, text string, since time.Time, report reporter) *searchPage {
	p := &searchPage{Text: text, Forbidden: len(list.Depths) - len(boxes), OnlyRunning: list.OnlyRunning, Oldest: time.Now()}
	q, all, done := admin.Query{Text: text}, make([]hit, len(boxes)), 0
	var group errgroup.Group
	var counting sync.Mutex
	group.SetLimit(boxesAtOnce)
	report(0, len(boxes))
	for i, box := range boxes {
		group.Go(func() error {
			all[i] = s.searchBox(ctx, box, q, since, len(boxes) > fewBoxes && !list.OnlyRunning, list.Depths[box])
			counting.Lock()
			defer counting.Unlock()
			done++
			report(done, len(boxes))
			return nil
		})
	}
	_ = group.Wait() // none fails

	var hits, failures []hit
	for _, h := range all {
		if h.Err != nil {
			failures = append(failures, h)
			continue
		}
		if p.Searched, p.Count = p.Searched+1, p.Count+h.Count; h.Count > 0 {
			hits = append(hits, h)
		}
		if h.At.Before(p.Oldest) {
			p.Oldest = h.At
		}
	}
	p.Ended = time.Now()
	p.Hits, p.Failures = display.FirstOf(hits, maxCauses), display.FirstOf(failures, lettersPerBox)
	return p
}

// searchBox may reuse an index, if that has as many letters as the broker counts.
func (s *indexes) searchBox(ctx context.Context, box admin.Box, q admin.Query, since time.Time, reuse bool, depth int) hit {
	var l *keptIndex
	var err error
	if reuse {
		l = firstToAnswer(s.current(box, since), q)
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
