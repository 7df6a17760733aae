package monitor

import (
	"context"
	"encoding/json"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/matsgen/matsgen/runtime/admin"
	"github.com/matsgen/matsgen/runtime/monitor/internal/graph"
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

func (t *trafficWatch) current() admin.Graph {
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
	graph.View
	Graph admin.Graph
	Focus string
	// Drawing is a graph.Drawing as JSON.
	Drawing string
}

func (m *Monitor) traffic(r *http.Request) (page, error) {
	p := trafficPage{Graph: m.watch.current(), Focus: strings.TrimSpace(r.Form.Get("focus"))}
	p.View = graph.NewView(p.Graph, p.Focus)
	drawing, err := json.Marshal(graph.Draw(p.View))
	p.Drawing = string(drawing)
	return page{Template: "traffic", Title: "Traffic", Tab: "traffic", Live: true, Body: p}, err
}
