package monitor

import (
	"context"
	"errors"
	"net/http"
	"net/url"

	"github.com/matsgen/matsgen/runtime/admin"
	"github.com/matsgen/matsgen/runtime/monitor/internal/display"
)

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
