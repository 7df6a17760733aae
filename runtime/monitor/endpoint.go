package monitor

import (
	"context"
	"net/http"
	"slices"
	"strconv"

	"github.com/matsgen/matsgen/runtime/admin"
	"github.com/matsgen/matsgen/runtime/internal/flow"
)

type endpointPage struct {
	sources
	*endpoint
	// Known is false if neither the broker nor a node has mentioned it.
	Known bool
	Hosts part[host]
	// Nodes are the replicas that a command can be narrowed to.
	Nodes []string
	May   permissions
}

func checkEndpoint(id string) error {
	if err := flow.CheckEndpointID(id); err != nil {
		return refusal{http.StatusBadRequest, "The " + err.Error() + "."}
	}
	return nil
}

func (m *Monitor) endpoint(r *http.Request) (page, error) {
	id := r.Form.Get("id")
	if err := checkEndpoint(id); err != nil {
		return page{}, err
	}
	f := m.survey(r.Context())
	p := endpointPage{sources: f.sources, endpoint: &endpoint{ID: id}, May: m.permissions(r, id)}
	if i := slices.IndexFunc(f.endpoints, func(e *endpoint) bool { return e.ID == id }); i >= 0 {
		p.endpoint, p.Known = f.endpoints[i], true
	}
	var hosts []host
	for _, s := range p.Stages {
		hosts = append(hosts, s.Hosts...)
	}
	p.Hosts = firstOf(hosts, maxRows)
	for _, h := range p.Hosts.Items {
		if !slices.Contains(p.Nodes, h.Node.Replica) {
			p.Nodes = append(p.Nodes, h.Node.Replica)
		}
	}
	return page{Template: "endpoint", Title: id, Tab: "./", Live: true, Body: p}, nil
}

// control pauses or resumes a target, or sets its concurrency.
func (m *Monitor) control(r *http.Request) (page, error) {
	action, target := Action(r.PostForm.Get("action")), r.PostForm.Get("target")
	id := flow.EndpointOf(target)
	if err := checkEndpoint(id); err != nil {
		return page{}, err
	}
	var send func(context.Context, string, admin.Audience) (admin.Report, error)
	var title string
	switch action {
	case Pause:
		send, title = m.client.Pause, "Pause "+target
	case Resume:
		send, title = m.client.Resume, "Resume "+target
	case SetConcurrency:
		workers, err := strconv.Atoi(r.PostForm.Get("workers"))
		if err != nil || workers < 1 {
			return page{}, refusal{http.StatusBadRequest, "The number of workers must be 1 or more. To stop a stage, pause it."}
		}
		send, title = func(ctx context.Context, target string, to admin.Audience) (admin.Report, error) {
			return m.client.SetConcurrency(ctx, target, workers, to)
		}, "Give "+target+" "+count(workers, "worker")
	default:
		return page{}, errNoSuchAction
	}
	who, err := m.permit(r, action, id)
	if err != nil {
		return page{}, err
	}
	to := admin.Audience{Node: r.PostForm.Get("node"), By: who}
	if to.Node != "" {
		title += " on " + to.Node
	}
	return m.start(outcome{Title: title, Action: action, Endpoint: id, By: who, Back: endpointLink(id)}, func(ctx context.Context, j *job) error {
		defer m.replicas.expire()
		report, err := send(ctx, target, to)
		if err == nil {
			j.update(func(o *outcome) { o.Report = &report })
		}
		return err
	})
}
