package monitor

import (
	"context"
	"encoding/json"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/matsgen/matsgen/runtime/admin"
)

const (
	watchInterval = 2 * time.Second
	// watchTime is how long nodes go on counting after the last look at the graph.
	watchTime = 10 * time.Minute
)

// tracer keeps the nodes counting their traffic while someone looks at it.
type tracer struct {
	mu      sync.Mutex
	watcher *admin.Watcher
	// idle ends the watcher.
	idle *time.Timer
}

func (m *Monitor) watch() admin.Graph {
	t := &m.tracer
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.idle != nil && t.idle.Stop() {
		t.idle.Reset(watchTime)
	} else {
		ctx, cancel := context.WithCancel(m.background.ctx)
		t.watcher, t.idle = m.client.Watch(ctx, watchInterval), time.AfterFunc(watchTime, cancel)
	}
	return t.watcher.Graph()
}

type trafficPage struct {
	view
	Focus    string
	Since    time.Time
	Replicas int
	Partial  bool
	Trouble  string
	// Drawing is a drawing as JSON.
	Drawing string
}

func (m *Monitor) traffic(r *http.Request) (page, error) {
	graph := m.watch()
	p := trafficPage{Focus: strings.TrimSpace(r.Form.Get("focus")), Since: graph.Since, Replicas: graph.Replicas, Partial: graph.Partial, Trouble: graph.Trouble}
	p.view = newView(graph, p.Focus)
	drawing, err := json.Marshal(draw(p.view))
	p.Drawing = string(drawing)
	return page{Template: "traffic", Title: "Traffic", Tab: "traffic", Live: true, Body: p}, err
}
