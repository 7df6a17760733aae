package monitor

import (
	"context"
	"crypto/rand"
	"net/http"
	"net/url"
	"slices"
	"sync"

	"github.com/matsgen/matsgen/runtime/admin"
)

// maxQuestions is small, since each holds the id of every letter that it is about.
const maxQuestions = 16

var (
	errNoneLeft       = refusal{http.StatusNotFound, "These letters are not there any more. Someone may have reissued, muted or deleted them."}
	errNoSuchQuestion = refusal{http.StatusConflict, "Nothing was done, since the monitor no longer knows which letters it asked about. Go back to the letters and choose again."}
)

// questions are the latest that await a yes, oldest first.
type questions struct {
	mu  sync.Mutex
	all []question
}

type question struct {
	id      string
	letters *admin.Selection
}

func (s *questions) add(letters *admin.Selection) (id string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	id = rand.Text()
	s.all = append(s.all, question{id, letters})
	s.all = slices.Delete(s.all, 0, max(0, len(s.all)-maxQuestions))
	return id
}

// take forgets the question, and returns nil if it is unknown.
func (s *questions) take(id string) *admin.Selection {
	s.mu.Lock()
	defer s.mu.Unlock()
	i := slices.IndexFunc(s.all, func(q question) bool { return q.id == id })
	if i < 0 {
		return nil
	}
	letters := s.all[i].letters
	s.all = slices.Delete(s.all, i, i+1)
	return letters
}

// bulkFields are those that choose a cause or a whole box. A link can supply no others.
func bulkFields(form url.Values) url.Values {
	fields := url.Values{}
	for _, name := range []string{"action", "endpoint", "muted", "group", "all"} {
		if form.Has(name) {
			fields.Set(name, form.Get(name))
		}
	}
	return fields
}

// confirm asks about a cause or a whole box. It finds the letters first, so that a yes
// covers only those. That can outlast a page, so it is one that the browser can reload.
func (m *Monitor) confirm(r *http.Request) (page, error) {
	mv, err := m.moveOf(r, bulkFields(r.Form))
	if err != nil {
		return page{}, err
	}
	box, choice := mv.Box, mv.Choice
	letters, ready, err := lookUp(m, r, func(ctx context.Context) (*admin.Selection, error) { return m.client.Select(ctx, box, choice) })
	switch {
	case err != nil:
		return page{}, err
	case !ready:
		return waiting(box, "The letters are being counted. Nothing has been done yet."), nil
	case letters.Count == 0:
		return page{}, errNoneLeft
	}
	mv.Choice.Within = letters
	mv.Form.Set("question", m.questions.add(letters))
	if _, ok := m.ask(r, Read, box.Endpoint); ok {
		mv.Cause = letters.Pattern
	}
	return mv.question(), nil
}
