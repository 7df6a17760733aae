package monitor

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"embed"
	"errors"
	"fmt"
	"html/template"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/matsgen/matsgen/runtime/admin"
	"github.com/matsgen/matsgen/runtime/monitor/internal/display"
	"github.com/matsgen/matsgen/runtime/printable"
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
	"key":        func(key string) string { return display.Visible(printable.Key(key)) },
	"boxLink":    display.BoxLink,
	"endpointOf": display.EndpointOf,
	"stageName":  func(id string) string { _, name := admin.SplitStage(id); return name },
	"notReady":   admin.NotReady,
	"fileOf":     lastPart,
	"token":      rand.Text,
	"excerpt":    display.ExcerptOf,
	"first":      func(list []string) display.Part[string] { return display.FirstOf(list, maxEntries) },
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
	// Live pages keep their data-live parts up to date.
	Live bool

	// status 202 has the browser ask again for a page that is not ready.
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
	Did *job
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

// errorPage has pages of their own for what keeps the request's box from being shown.
func errorPage(r *http.Request, err error) page {
	box := namedBox(r)
	if unknown, ok := errors.AsType[*admin.UnknownEndpointError](err); ok {
		body := struct{ Box, Nearest admin.Box }{box, admin.Box{Endpoint: unknown.Nearest, Muted: box.Muted}}
		return page{Template: "unknown", Title: "No such endpoint", Tab: "dead", Body: body, status: http.StatusNotFound}
	}
	if pending, ok := errors.AsType[progress](err); ok || errors.Is(err, admin.ErrBusy) {
		body := map[string]any{"Box": box, "Done": pending.Done, "Total": pending.Total}
		return page{Template: "waiting", Title: "Dead letters of " + box.Endpoint, Tab: "dead", Body: body, status: http.StatusAccepted}
	}
	return page{Template: "error", Title: http.StatusText(statusOf(err)), Body: err.Error(), status: statusOf(err)}
}

func (m *Monitor) serve(handle func(*http.Request) (page, error)) http.Handler {
	return m.serveForm(maxForm, handle)
}

// serveForm gives the handler a request whose context ends when the page is due.
func (m *Monitor) serveForm(maxBytes int64, handle func(*http.Request) (page, error)) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		ctx, cancel := context.WithTimeout(r.Context(), pageTime)
		defer cancel()
		r = r.WithContext(ctx)
		r.Body = http.MaxBytesReader(w, r.Body, maxBytes)
		var p page
		err := r.ParseForm()
		if err != nil {
			err = refusal{http.StatusBadRequest, "The request cannot be read: " + err.Error()}
		} else {
			p, err = handle(r)
		}
		if err != nil {
			p = errorPage(r, err)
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
	f.Did = m.findJob(r, r.Form.Get("did"))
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
	if p.status == http.StatusAccepted {
		w.Header().Set("Refresh", "1")
	}
	w.Header().Set("Content-Type", "text/html; charset=utf-8")
	w.WriteHeader(cmp.Or(p.status, http.StatusOK))
	_, _ = whole.WriteTo(w) // the reader has gone
}

//go:embed static
var static embed.FS

// workerPolicy lets Graphviz compile. Only its worker gets this, and never a page.
const workerPolicy = "default-src 'none'; script-src 'self' 'wasm-unsafe-eval'"

func handleAssets(mux *http.ServeMux) {
	files, _ := static.ReadDir("static") // what is embedded can be read
	for _, file := range files {
		name, packed := strings.CutSuffix(file.Name(), ".gz")
		data, _ := static.ReadFile("static/" + file.Name())
		tag := fmt.Sprintf(`"%x"`, sha256.Sum256(data))
		mux.HandleFunc("GET /"+name, func(w http.ResponseWriter, r *http.Request) {
			if packed { // every browser unpacks gzip
				w.Header().Set("Content-Encoding", "gzip")
			}
			if name == "layout.js" {
				w.Header().Set("Content-Security-Policy", workerPolicy)
			}
			w.Header().Set("Cache-Control", "private, no-cache")
			w.Header().Set("ETag", tag)
			http.ServeContent(w, r, name, time.Time{}, bytes.NewReader(data))
		})
	}
}
