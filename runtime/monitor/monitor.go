// Package monitor is a web app for whoever is on call. It shows the queues by
// service, the dead letters by cause, the flows that wait and the live traffic as a
// graph. It can reissue dead letters, pause stages, cancel and resume flows, and run
// schedules. `matsctl monitor` serves the same.
//
// It asks for no password, and it shows what messages hold: mount it behind your
// own login.
package monitor

import (
	"cmp"
	"context"
	"log/slog"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/matsgen/matsgen/runtime/admin"
)

// pageTime is how long a page waits for the broker and the nodes. Then it shows
// what it has. It leaves room for the admin client's default patience.
const pageTime = 800 * time.Millisecond

// Config adjusts a monitor. With the zero value it is read-only, and answers only
// to "localhost" and its own IP addresses.
type Config struct {
	// Authorize decides who may do what. Without it, nothing can be changed.
	Authorize Authorizer
	// Hosts are the further names by which browsers reach the monitor, such as
	// "ops.example.com". Ports do not matter. Refusing all others keeps out a site
	// that points its own name at the monitor's address.
	Hosts []string
	// Logger gets a line for each action that is refused or stopped, and the reason given
	// for one on a flow or a schedule. Those that are taken go to the admin client's. It
	// defaults to [slog.Default].
	Logger *slog.Logger
}

// A Monitor is an [http.Handler] for any path that ends in a slash, with or without
// [http.StripPrefix]. It asks nothing of the broker while nobody is looking.
type Monitor struct {
	client  *admin.Client
	access  access
	handler http.Handler

	surveyor  *surveyor
	boxes     *cached[admin.BoxList]
	scheduled *cached[admin.ScheduleList]
	indexes   *indexes
	lookups   *lookups
	jobs      *jobs
	watch     *trafficWatch
	close     func()
}

// New returns a monitor of the client's system. Close it before the client.
func New(client *admin.Client, config Config) *Monitor {
	life, end := context.WithCancelCause(context.Background())
	m := &Monitor{
		client:    client,
		access:    access{config.Authorize, cmp.Or(config.Logger, slog.Default())},
		surveyor:  newSurveyor(life, client),
		boxes:     &cached[admin.BoxList]{life: life, fetch: client.Boxes},
		scheduled: &cached[admin.ScheduleList]{life: life, fetch: client.Schedules},
		indexes:   &indexes{client: client},
		lookups:   &lookups{pool: pool{life, make(chan struct{}, maxLookups)}},
		jobs:      &jobs{pool: pool{life, make(chan struct{}, maxRunning)}},
		watch:     &trafficWatch{life: life, client: client},
	}
	m.close = sync.OnceFunc(func() {
		end(errClosed)
		m.jobs.close()
		m.lookups.close()
	})

	mux := http.NewServeMux()
	mux.Handle("GET /{$}", m.serve(m.overview))
	mux.Handle("GET /endpoint", m.serve(m.endpoint))
	mux.Handle("GET /dead", m.serve(m.dead))
	mux.Handle("GET /search", m.serve(m.search))
	mux.Handle("GET /letter", m.serve(m.letter))
	mux.HandleFunc("GET /letter.json", m.download)
	mux.Handle("GET /flows", m.serve(m.flows))
	mux.Handle("GET /schedules", m.serve(m.schedules))
	mux.Handle("GET /change", m.serve(m.confirmChange))
	mux.Handle("POST /change", m.serveForm(maxChangeForm, m.startChange))
	mux.Handle("GET /traffic", m.serve(m.traffic))
	mux.Handle("GET /actions", m.serve(m.actions))
	mux.Handle("GET /progress", m.serve(m.progress))
	mux.Handle("GET /confirm", m.serve(m.confirm))
	mux.Handle("POST /letters", m.serve(m.actOnLetters))
	mux.Handle("POST /control", m.serve(m.control))
	mux.Handle("GET /retire", m.serve(m.confirmRetirement))
	mux.Handle("POST /retire", m.serve(m.retire))
	mux.Handle("POST /stop", m.serve(m.stop))
	handleAssets(mux)
	m.handler = guard(config.Hosts, anyPrefix(mux))
	return m
}

func (m *Monitor) ServeHTTP(w http.ResponseWriter, r *http.Request) { m.handler.ServeHTTP(w, r) }

// Close stops the actions in progress, which loses no letter, and waits for them.
func (m *Monitor) Close() { m.close() }

// anyPrefix routes by the last part of the path. All pages are siblings and all
// links are relative, so the rest is never needed.
func anyPrefix(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		original, _, _ := strings.Cut(r.RequestURI, "?")
		if r.URL.Path == "" && !strings.HasSuffix(original, "/") { // StripPrefix took it all
			redirect(w, "./"+lastPart(original)+"/")
			return
		}
		r = r.Clone(r.Context())
		r.URL.Path, r.URL.RawPath = "/"+lastPart(r.URL.Path), ""
		next.ServeHTTP(w, r)
	})
}

func lastPart(path string) string { return path[strings.LastIndex(path, "/")+1:] }

// redirect keeps the address relative, which http.Redirect would not.
func redirect(w http.ResponseWriter, to string) {
	w.Header().Set("Location", to)
	w.WriteHeader(http.StatusSeeOther)
}
