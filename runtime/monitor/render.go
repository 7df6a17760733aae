package monitor

import (
	"bytes"
	"cmp"
	"context"
	"embed"
	"errors"
	"html/template"
	"net/http"
	"sync"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/matsgen/matsgen/runtime/admin"
	"github.com/matsgen/matsgen/runtime/monitor/internal/display"
)

//go:embed pages
var pageFiles embed.FS

var formats = template.FuncMap{
	"ago":        humanize.Time,
	"bytes":      func(n int) string { return humanize.IBytes(uint64(max(n, 0))) },
	"count":      display.Count,
	"number":     display.Number,
	"number64":   humanize.Comma,
	"rate":       display.Rate,
	"utc":        func(t time.Time) string { return t.UTC().Format("2006-01-02 15:04:05 UTC") },
	"text":       display.Visible,
	"line":       func(limit int, text string) string { return display.Shorten(display.FirstLine(text), limit) },
	"boxLink":    display.BoxLink,
	"endpointOf": display.EndpointOf,
	"stageName":  func(id string) string { _, name := admin.SplitStage(id); return name },
	"notReady":   admin.NotReady,
	"fileOf":     lastPart,
	"once":       onceField,
}

var templates = sync.OnceValue(func() *template.Template {
	return template.Must(template.New("").Funcs(formats).ParseFS(pageFiles, "pages/*.html"))
})

// maxForm has room for the ids of all the letters that a page lists.
const maxForm = 64 << 10

// A page is a handler's answer: a template with its data, or a redirect.
type page struct {
	Template, Title string
	// Tab is the link of the navigation bar that the page belongs under.
	Tab  string
	Body any
	// Live pages keep their data-live parts up to date. Retry has the browser ask
	// again for a page that is not ready.
	Live, Retry bool

	status   int
	redirect string
}

// A frame is a page with what surrounds every page.
type frame struct {
	page
	Content  template.HTML
	Prefix   string
	ReadOnly bool
	Outage   error
	Dead     int
	Now      time.Time
	// Did is the action that led here, if one did.
	Did *jobView
}

// A refusal is an error in words for the reader, with its HTTP status.
type refusal struct {
	status int
	text   string
}

func (r refusal) Error() string { return r.text }

func statusOf(err error) int {
	if r, ok := errors.AsType[refusal](err); ok {
		return r.status
	}
	switch {
	case errors.Is(err, admin.ErrInvalid):
		return http.StatusBadRequest
	case errors.Is(err, admin.ErrNotFound):
		return http.StatusNotFound
	}
	return http.StatusServiceUnavailable
}

// serve gives the handler a request whose context ends when the page is due.
func (m *Monitor) serve(handle func(*http.Request) (page, error)) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		ctx, cancel := context.WithTimeout(r.Context(), pageTime)
		defer cancel()
		r = r.WithContext(ctx)
		r.Body = http.MaxBytesReader(w, r.Body, maxForm)
		var p page
		err := r.ParseForm()
		if err != nil {
			err = refusal{http.StatusBadRequest, "The request cannot be read: " + err.Error()}
		} else {
			p, err = handle(r)
		}
		if err != nil {
			p = page{Template: "error", Title: http.StatusText(statusOf(err)), Body: err.Error(), status: statusOf(err)}
		}
		if p.redirect != "" {
			redirect(w, p.redirect)
			return
		}
		m.render(w, r, p)
	})
}

func (m *Monitor) render(w http.ResponseWriter, r *http.Request, p page) {
	f := frame{page: p, Now: time.Now(), Prefix: m.client.Prefix(), ReadOnly: m.access.authorize == nil, Outage: m.client.Health()}
	for _, q := range m.surveyor.queues.peek().Value.Queues {
		if q.Kind == admin.QueueDead {
			f.Dead += q.Depth()
		}
	}
	if j := m.jobs.find(r.Form.Get("did")); j != nil {
		f.Did = new(m.viewOf(r, j))
	}
	var content, whole bytes.Buffer
	err := templates().ExecuteTemplate(&content, p.Template, p.Body)
	if err == nil {
		f.Content = template.HTML(content.String())
		err = templates().ExecuteTemplate(&whole, "frame", f)
	}
	if err != nil {
		http.Error(w, err.Error(), http.StatusInternalServerError)
		return
	}
	if p.Retry {
		w.Header().Set("Refresh", "1")
	}
	w.Header().Set("Content-Type", "text/html; charset=utf-8")
	w.WriteHeader(cmp.Or(p.status, http.StatusOK))
	_, _ = whole.WriteTo(w) // the reader has gone
}
