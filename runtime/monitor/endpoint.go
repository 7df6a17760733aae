package monitor

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/matsgen/matsgen/runtime/admin"
	"github.com/matsgen/matsgen/runtime/monitor/internal/display"
)

type endpointPage struct {
	system
	*endpoint
	// Known is false if neither the broker nor a node has mentioned it.
	Known bool
	Hosts display.Part[admin.Host]
	// Targets and Nodes are what a command can be narrowed to, and Target and Node the choice.
	// A choice that has gone is still offered, or the next command would reach everything.
	Targets, Nodes []string
	Target, Node   string
	May            permissions
}

// NodeGone says that the chosen replica did not answer.
func (p endpointPage) NodeGone() bool { return p.Node != "" && !slices.Contains(p.Nodes, p.Node) }

func checkEndpoint(id string) error {
	if err := admin.CheckEndpointID(id); err != nil {
		return refusal{http.StatusBadRequest, "The " + err.Error() + "."}
	}
	return nil
}

func (m *Monitor) endpoint(r *http.Request) (page, error) {
	id := r.Form.Get("id")
	if err := checkEndpoint(id); err != nil {
		return page{}, err
	}
	sys := m.surveyor.survey(r.Context())
	e := sys.find(id)
	p := endpointPage{
		system: sys, endpoint: cmp.Or(e, &endpoint{Endpoint: &admin.Endpoint{ID: id}}), Known: e != nil,
		Target: r.Form.Get("target"), Node: r.Form.Get("node"), May: m.access.permissions(r, admin.Box{Endpoint: id}),
	}
	for _, s := range p.Stages {
		if len(p.Stages) > 1 {
			p.Targets = append(p.Targets, id+":"+cmp.Or(s.Name, "Start"))
		}
		for _, h := range s.Hosts {
			if p.Hosts.Add(h, display.MaxRows); p.Hosts.Omitted == 0 && !slices.Contains(p.Nodes, h.Node.Replica) {
				p.Nodes = append(p.Nodes, h.Node.Replica)
			}
		}
	}
	if strings.HasPrefix(p.Target, id+":") && !slices.Contains(p.Targets, p.Target) {
		p.Targets = append(p.Targets, p.Target)
	}
	return page{Template: "endpoint", Title: id, Tab: "./", Live: true, Body: p}, nil
}

// control pauses or resumes a target, or sets its concurrency.
func (m *Monitor) control(r *http.Request) (page, error) {
	action, target := Action(r.PostForm.Get("action")), r.PostForm.Get("target")
	id := display.EndpointOf(target)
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
		}, "Give "+target+" "+display.Count(workers, "worker")
	default:
		return page{}, errNoSuchAction
	}
	who, err := m.access.permit(r, action, id)
	if err != nil {
		return page{}, err
	}
	to := admin.Audience{Node: r.PostForm.Get("node"), By: who}
	if to.Node != "" {
		title += " on " + to.Node
	}
	back := display.EndpointLink(id) + "&" + url.Values{"target": {target}, "node": {to.Node}}.Encode()
	return m.jobs.start(r, &job{Title: title, Action: action, Endpoint: id, By: who, Back: back}, func(ctx context.Context, update updater) error {
		defer m.surveyor.replicas.expire()
		report, err := send(ctx, target, to)
		if err == nil {
			update(func(o *outcome) { o.Report = &report })
		}
		return err
	})
}

// endpointToRetire returns the endpoint that a request names, if it may be retired by its sender.
func (m *Monitor) endpointToRetire(r *http.Request) (id, who string, err error) {
	box, who, err := m.access.boxOf(r, Retire)
	if err == nil {
		_, err = m.access.permit(r, Delete, box.Endpoint)
	}
	return box.Endpoint, who, err
}

// confirmRetirement says what would go. Finding that out outlasts a page, so it is one
// that the browser can reload.
func (m *Monitor) confirmRetirement(r *http.Request) (page, error) {
	id, _, err := m.endpointToRetire(r)
	if err != nil {
		return page{}, err
	}
	plan, err := lookUp(r.Context(), m.lookups, r.URL.RequestURI(), func(ctx context.Context, _ reporter) (admin.Retirement, error) {
		return m.client.PlanRetirement(ctx, id)
	})
	p := page{Template: "retire", Title: "Retire " + id + "?", Tab: "./", Body: plan}
	switch {
	case errors.Is(err, admin.ErrInUse):
		return page{}, refusal{http.StatusConflict, "Nothing can be retired, since " + err.Error() + "."}
	case errors.As(err, new(progress)):
		p.Template, p.status, p.Body, err = "retire-waiting", http.StatusAccepted, id, nil
	}
	return p, err
}

func (m *Monitor) retire(r *http.Request) (page, error) {
	id, who, err := m.endpointToRetire(r)
	if err != nil {
		return page{}, err
	}
	if !r.PostForm.Has("confirmed") {
		return page{redirect: "retire?endpoint=" + url.QueryEscape(id)}, nil
	}
	planned := &job{Title: "Retire " + id, Action: Retire, Endpoint: id, By: who, Back: display.EndpointLink(id)}
	return m.jobs.start(r, planned, func(ctx context.Context, update updater) error {
		defer m.surveyor.queues.expire()
		done, err := m.client.Retire(ctx, id, who)
		update(func(o *outcome) { o.Retired = &done })
		return err
	})
}
