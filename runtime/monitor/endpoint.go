package monitor

import (
	"cmp"
	"context"
	"net/http"
	"net/url"
	"slices"
	"strconv"

	"github.com/matsgen/matsgen/runtime/admin"
	"github.com/matsgen/matsgen/runtime/monitor/internal/display"
)

type endpointPage struct {
	sources
	*endpoint
	// Known is false if neither the broker nor a node has mentioned it.
	Known bool
	Hosts display.Part[admin.Host]
	// Targets and Nodes are what a command can be narrowed to.
	Targets, Nodes []option
	May            permissions
}

type option struct {
	Value, Text string
	Selected    bool
}

// choose selects a value. One that has gone is added, since falling back on the first
// option would have the next command reach everything.
func choose(options []option, value, gone string) []option {
	if i := slices.IndexFunc(options, func(o option) bool { return o.Value == value }); i >= 0 {
		options[i].Selected = true
		return options
	}
	return append(options, option{value, value + gone, true})
}

func (e *endpoint) targets(chosen string) []option {
	options := []option{{Value: e.ID, Text: "all stages"}}
	if len(e.Stages) > 1 {
		for _, s := range e.Stages {
			name := cmp.Or(s.Name, "Start")
			options = append(options, option{Value: e.ID + ":" + name, Text: name})
		}
	}
	if display.EndpointOf(chosen) != e.ID {
		chosen = e.ID
	}
	return choose(options, chosen, "")
}

func nodeOptions(hosts []admin.Host, chosen string) []option {
	options := []option{{Text: "all replicas"}}
	for _, h := range hosts {
		if o := (option{Value: h.Node.Replica, Text: h.Node.Replica}); !slices.Contains(options, o) {
			options = append(options, o)
		}
	}
	return choose(options, chosen, " (not answering)")
}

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
	p := endpointPage{sources: sys.sources, endpoint: &endpoint{Endpoint: &admin.Endpoint{ID: id}}, May: m.access.permissions(r, admin.Box{Endpoint: id})}
	if e := sys.endpoint(id); e != nil {
		p.endpoint, p.Known = e, true
	}
	for _, s := range p.Stages {
		for _, h := range s.Hosts {
			p.Hosts.Add(h, display.MaxRows)
		}
	}
	p.Targets, p.Nodes = p.targets(r.Form.Get("target")), nodeOptions(p.Hosts.Items, r.Form.Get("node"))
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
