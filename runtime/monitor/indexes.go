package monitor

import (
	"context"
	"crypto/rand"
	"errors"
	"net/http"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/matsgen/matsgen/runtime/admin"
)

const (
	// An index serves new pages for listTime, and the forms of those pages for keepTime.
	listTime = 5 * time.Minute
	keepTime = time.Hour

	maxIndexes      = 10_000
	maxIndexesBytes = 128 << 20
)

// A keptIndex is an index, or a part of one, under the ID by which a form says which
// letters its page had.
type keptIndex struct {
	*admin.Index
	ID string
	// Arrived is by how many letters the box has grown since.
	Arrived int
	// outdated says that letters have left the box since. The mutex of indexes guards it.
	outdated bool
}

// lacks reports whether letters that came later might be what the query is after.
func (l *keptIndex) lacks(q admin.Query) bool { return l.Count < max(1, len(q.IDs)) }

// indexes are the latest that were read, oldest first.
type indexes struct {
	client *admin.Client

	mu    sync.Mutex
	all   []*keptIndex
	bytes int
}

func (s *indexes) add(index *admin.Index) *keptIndex {
	s.mu.Lock()
	defer s.mu.Unlock()
	l := &keptIndex{Index: index, ID: rand.Text()}
	s.all, s.bytes = append(s.all, l), s.bytes+l.Size()
	for s.bytes > maxIndexesBytes || len(s.all) > maxIndexes || len(s.all) > 1 && time.Since(s.all[0].At) > keepTime {
		s.bytes -= s.all[0].Size()
		s.all = slices.Delete(s.all, 0, 1)
	}
	return l
}

// newest returns the indexes of a box that pass a test, newest first.
func (s *indexes) newest(box admin.Box, passes func(*keptIndex) bool) (found []*keptIndex) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, kept := range slices.Backward(s.all) {
		if kept.Box == box && passes(kept) {
			found = append(found, kept)
		}
	}
	return found
}

// find returns what a query chose when the index with this ID was read, or nil.
func (s *indexes) find(box admin.Box, id string, q admin.Query) *keptIndex {
	return firstToAnswer(q, s.newest(box, func(kept *keptIndex) bool { return kept.ID == id })...)
}

// current returns the indexes that a new page may use.
func (s *indexes) current(box admin.Box, since time.Time) []*keptIndex {
	return s.newest(box, func(kept *keptIndex) bool {
		return !kept.outdated && kept.At.After(since) && time.Since(kept.At) < listTime
	})
}

// firstToAnswer returns nil if the box has to be read for the query.
func firstToAnswer(q admin.Query, candidates ...*keptIndex) *keptIndex {
	for _, l := range candidates {
		if part := l.Narrow(q); part != nil {
			return &keptIndex{Index: part, ID: l.ID}
		}
	}
	return nil
}

// outdate is for when an endpoint's letters have changed. Open forms keep their meaning.
func (s *indexes) outdate(endpoint string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, kept := range s.all {
		kept.outdated = kept.outdated || kept.Box.Endpoint == endpoint
	}
}

// sinceOf returns the time that a link to "read again" wants indexes to be newer than.
func sinceOf(r *http.Request) time.Time {
	micros, _ := strconv.ParseInt(r.Form.Get("since"), 10, 64) // absent or garbled: any will do
	return time.UnixMicro(micros)
}

// list answers a query. It reads a long box again only if letters have left it, or if
// those that have come may be what is sought.
func (s *indexes) list(ctx context.Context, box admin.Box, q admin.Query, since time.Time, report reporter) (*keptIndex, error) {
	toRead := admin.Query{}
	if current := s.current(box, since); len(current) > 0 && current[0].Long {
		l := firstToAnswer(q, current...)
		if l == nil {
			toRead = q // the box is too large for one index
		} else {
			now, err := s.client.Count(ctx, box)
			if errors.Is(err, admin.ErrBusy) || err == nil && (now == l.Total || now > l.Total && !l.lacks(q)) {
				l.Arrived = max(0, now-l.Total)
				return l, nil
			}
			s.outdate(box.Endpoint)
		}
	}
	for ; ; toRead = q { // which answers it, at the latest
		index, err := s.client.Index(ctx, box, toRead, report)
		if err != nil {
			return nil, err
		}
		if l := firstToAnswer(q, s.add(index)); l != nil {
			return l, nil
		}
	}
}

// listFor answers a query from the index that a request names, or else from a current one.
func (m *Monitor) listFor(r *http.Request, box admin.Box, q admin.Query) (*keptIndex, error) {
	if l := m.indexes.find(box, r.Form.Get("index"), q); l != nil && !l.lacks(q) {
		return l, nil
	}
	since := sinceOf(r)
	return lookUp(r.Context(), m.lookups, r.URL.RequestURI(), func(ctx context.Context, report reporter) (*keptIndex, error) {
		l, err := m.indexes.list(ctx, box, q, since, report)
		if err == nil && l.Total == 0 {
			err = m.checkBox(ctx, box)
		}
		return l, err
	})
}

// checkBox gives an error only if the endpoint is known not to exist.
func (m *Monitor) checkBox(ctx context.Context, box admin.Box) error {
	if err := m.client.CheckBox(ctx, box); errors.Is(err, admin.ErrNotFound) {
		return err
	}
	return nil
}
