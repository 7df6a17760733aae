package monitor

import (
	"crypto/rand"
	"crypto/sha256"
	"html/template"
	"maps"
	"net/http"
	"slices"
	"sync"
)

// maxSubmissions outnumbers the actions that are remembered, so that a repeat of a
// forgotten one is not taken for new.
const maxSubmissions = 10 * maxRemembered

// onceField belongs in every form that starts an action: {{once}} in a template.
func onceField() template.HTML {
	return template.HTML(`<input type="hidden" name="once" value="` + rand.Text() + `">`)
}

// submissions are the latest forms that were posted with a onceField, oldest first.
type submissions struct {
	mu  sync.Mutex
	all []*submission
}

type submission struct {
	digest [sha256.Size]byte
	// mu has a repeat wait until the first has led somewhere, or has failed.
	mu    sync.Mutex
	ledTo string
}

// once sends a form that is posted again, as by a double click, to where it led the
// first time. Another button or choice makes it another form, but another remark does not.
func (s *submissions) once(handle func(*http.Request) (page, error)) func(*http.Request) (page, error) {
	return func(r *http.Request) (page, error) {
		if !r.PostForm.Has("once") {
			return handle(r)
		}
		fields := maps.Clone(r.Form)
		fields.Del("why")
		first := s.find(sha256.Sum256([]byte(r.URL.Path + "?" + fields.Encode())))
		first.mu.Lock()
		defer first.mu.Unlock()
		if first.ledTo != "" {
			return page{redirect: first.ledTo}, nil
		}
		p, err := handle(r)
		if err == nil {
			first.ledTo = p.redirect
		}
		return p, err
	}
}

func (s *submissions) find(digest [sha256.Size]byte) *submission {
	s.mu.Lock()
	defer s.mu.Unlock()
	if i := slices.IndexFunc(s.all, func(known *submission) bool { return known.digest == digest }); i >= 0 {
		return s.all[i]
	}
	s.all = append(s.all[max(0, len(s.all)-maxSubmissions+1):], &submission{digest: digest})
	return s.all[len(s.all)-1]
}
