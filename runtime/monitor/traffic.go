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

// A trafficWatch keeps the nodes counting their traffic while someone looks at it.
type trafficWatch struct {
	life   context.Context
	client *admin.Client

	mu      sync.Mutex
	watcher *admin.Watcher
	// idle ends the watcher.
	idle *time.Timer
}

func (t *trafficWatch) graph() admin.Graph {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.idle != nil && t.idle.Stop() {
		t.idle.Reset(watchTime)
	} else {
		ctx, cancel := context.WithCancel(t.life)
		t.watcher, t.idle = t.client.Watch(ctx, watchInterval), time.AfterFunc(watchTime, cancel)
	}
	return t.watcher.Graph()
}

type trafficPage struct {
	view
	Graph admin.Graph
	Focus string
	// Drawing is a drawing as JSON.
	Drawing string
}

func (m *Monitor) traffic(r *http.Request) (page, error) {
	p := trafficPage{Graph: m.watch.graph(), Focus: strings.TrimSpace(r.Form.Get("focus"))}
	p.view = newView(p.Graph, p.Focus)
	drawing, err := json.Marshal(draw(p.view))
	p.Drawing = string(drawing)
	return page{Template: "traffic", Title: "Traffic", Tab: "traffic", Live: true, Body: p}, err
}
