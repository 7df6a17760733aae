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
	Pending *headway
	// Count letters match, in the Searched boxes. Forbidden ones were left out.
	Count, Searched, Forbidden int
	OnlyRunning                bool
	// Oldest is when the stalest of the boxes was read, and Ended when the search did.
	Oldest, Ended  time.Time
	Hits, Failures part[hit]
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
	answer := page{Template: "search", Title: "Letters that match “" + shorten(text, 100) + "”", Tab: "dead"}
	p, pending := &searchPage{Text: text}, &headway{}
	if list := m.boxes.renewed(r.Context()); list.Err != nil {
		return page{}, list.Err
	} else if !list.At.IsZero() {
		allowed := slices.DeleteFunc(list.Value.Sorted(), func(box admin.Box) bool {
			_, ok := m.ask(r, Read, box.Endpoint)
			return !ok
		})
		// Only those who may read the same boxes share a search.
		found, unfinished, err := follow(m, r, fmt.Sprint(r.URL.RequestURI(), " ", allowed), func(ctx context.Context, report func(done, total int)) (*searchPage, error) {
			return m.searchBoxes(ctx, list.Value, allowed, text, since, report), nil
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

func (m *Monitor) searchBoxes(ctx context.Context, list admin.BoxList, boxes []admin.Box, text string, since time.Time, report func(done, total int)) *searchPage {
	p := &searchPage{Text: text, Forbidden: len(list.Depths) - len(boxes), OnlyRunning: list.OnlyRunning, Oldest: time.Now()}
	q, all, done := admin.Query{Text: text}, make([]hit, len(boxes)), 0
	var group errgroup.Group
	var counting sync.Mutex
	group.SetLimit(boxesAtOnce)
	report(0, len(boxes))
	for i, box := range boxes {
		group.Go(func() error {
			var l *listing
			var err error
			if len(boxes) > fewBoxes && !list.OnlyRunning {
				l = firstToAnswer(m.indexes.current(box, since), q)
			}
			if l == nil || l.Total != list.Depths[box] {
				l, err = m.list(ctx, box, q, since, nil)
			}
			if err == nil && l.Arrived > 0 {
				l, err = m.list(ctx, box, q, l.At, nil)
			}
			if all[i] = (hit{Box: box, Err: err}); err == nil {
				all[i] = hit{Box: box, At: l.At, Count: l.Count, Letters: slices.Clone(firstOf(l.Letters, lettersPerBox).Items)}
			}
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
	p.Hits, p.Failures = firstOf(hits, maxCauses), firstOf(failures, lettersPerBox)
	return p
}
