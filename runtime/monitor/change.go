package monitor

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"net/http"
	"net/url"
	"slices"

	"github.com/matsgen/matsgen/runtime/admin"
	"github.com/matsgen/matsgen/runtime/monitor/internal/display"
)

// maxChangeForm has room for the largest input, which a form's encoding may triple.
const maxChangeForm = 3*admin.MaxInput + maxForm

// A change is a cancel, a resume or an unblocking of one flow, or a run of a schedule. Its link
// names only the entry. What a page or the log says about that comes from its service, so no
// link can mislead.
type change struct {
	Action Action
	// Flow has the Stage and the ID until it has been looked up. A schedule's id is the Stage.
	Flow flowRow
	// Once is the token of the page that led here, so a yes after Back is a repeat too.
	Once string
	// Input and Why are as they were typed, and Problem is why no action was started.
	Input, Why, Problem string
	// InputType is empty unless a replica has told it.
	InputType string

	filter url.Values
}

func newChange(action Action, stage, id string, filter url.Values) change {
	entry := admin.WaitingFlow{ID: id, Stage: stage, Endpoint: display.EndpointOf(stage)}
	return change{Action: action, Flow: flowRow{WaitingFlow: entry}, Once: rand.Text(), filter: filter}
}

// Link is the address of the question, and of its answer. Hidden fields would not do, since
// browsers change the line breaks in them, and the filter's key may have some.
func (c change) Link() string {
	fields := flowFilter(c.filter)
	fields.Set("action", string(c.Action))
	fields.Set("stage", c.Flow.Stage)
	fields.Set("id", c.Flow.ID)
	fields.Set("once", c.Once)
	return "change?" + fields.Encode()
}

// Back is the list that it was chosen from.
func (c change) Back() string {
	if c.Action == RunSchedule {
		return "schedules?"
	}
	return "flows?" + c.filter.Encode()
}

func (c change) Title() string {
	switch c.Action {
	case CancelFlow:
		return "Cancel a flow of " + c.Flow.Endpoint
	case UnblockKey:
		return "Unblock a key of " + c.Flow.Endpoint
	case ResumeFlow:
		return "Resume a flow at " + display.Shorten(c.Flow.Stage, 300)
	}
	return "Run " + c.Flow.Endpoint + " now"
}

func (c change) question(status int) page {
	return page{Template: "change", Title: c.Title() + "?", Tab: "flows", Body: c, status: status}
}

// changeOf returns the change that a request describes, if it is permitted.
func (m *Monitor) changeOf(r *http.Request) (c change, who string, err error) {
	c = newChange(Action(r.Form.Get("action")), r.Form.Get("stage"), r.Form.Get("id"), flowFilter(r.Form))
	if !slices.Contains([]Action{CancelFlow, ResumeFlow, UnblockKey, RunSchedule}, c.Action) {
		return c, "", errNoSuchAction
	}
	if err := checkEndpoint(c.Flow.Endpoint); err != nil {
		return c, "", err
	}
	c.Once = cmp.Or(r.Form.Get("once"), c.Once)
	who, err = m.access.permitAll(r, c.Action, c.Flow.Endpoint)
	return c, who, err
}

// confirmChange asks about the flow as it is now. After a resume that has failed, it shows
// what was typed, even if the flow or its service has gone.
func (m *Monitor) confirmChange(r *http.Request) (page, error) {
	c, _, err := m.changeOf(r)
	if err != nil {
		return page{}, err
	}
	if j := m.findJob(r, r.Form.Get("did")); j != nil && j.Draft != nil && m.access.took(r, j) {
		c = *j.Draft
	} else if c.Action != RunSchedule {
		stage, id := c.Flow.Stage, c.Flow.ID
		c.Flow.WaitingFlow, err = lookUp(r.Context(), m.lookups, r.URL.RequestURI(), func(ctx context.Context, _ reporter) (admin.WaitingFlow, error) {
			return m.client.FindFlow(ctx, stage, id)
		})
	}
	switch {
	case errors.As(err, new(progress)):
		return page{Template: "change-waiting", Title: "Flows", Tab: "flows", status: http.StatusAccepted}, nil
	case err != nil:
		return page{Template: "change-failed", Title: "Flows", Tab: "flows", Body: change{Problem: err.Error(), filter: c.filter}, status: statusOf(err)}, nil
	}
	for _, replica := range m.surveyor.replicas.peek().Value {
		for _, s := range replica.Stages {
			if s.ID == c.Flow.Stage {
				c.InputType = s.Input
			}
		}
	}
	return c.question(http.StatusOK), nil
}

func (m *Monitor) startChange(r *http.Request) (page, error) {
	c, who, err := m.changeOf(r)
	if err != nil {
		return page{}, err
	}
	if !r.PostForm.Has("confirmed") {
		return page{redirect: c.Link()}, nil
	}
	c.Input, c.Why = r.PostForm.Get("input"), r.PostForm.Get("why")
	if len(c.Input) > admin.MaxInput { // A job would keep it.
		c.Problem = "The input is longer than " + display.Count(admin.MaxInput, "byte") + "."
		return c.question(http.StatusRequestEntityTooLarge), nil
	}
	why := display.Shorten(c.Why, 1000)
	planned := &job{Title: c.Title(), Why: why, Action: c.Action, Endpoint: c.Flow.Endpoint, By: who, Back: c.Back()}
	watch, err := m.jobs.start(r, planned, func(ctx context.Context, update updater) error {
		defer m.surveyor.blocked.expire()
		draft := c
		err := draft.apply(ctx, m.client, who)
		m.access.logger.Info("action ended", "action", string(c.Action), "endpoint", c.Flow.Endpoint, "by", who, "why", why, "trace", draft.Flow.TraceID, "done", err == nil)
		update(func(o *outcome) {
			if o.Changed = err == nil; o.Changed {
				o.Flows.Add(display.Shorten(draft.Flow.TraceID, maxFlowName), maxFlows)
			} else if c.Action == ResumeFlow {
				draft.Once, o.Draft = rand.Text(), &draft // The same input may do next time.
			}
		})
		return err
	})
	if err != nil {
		c.Problem = err.Error()
		return c.question(statusOf(err)), nil
	}
	return watch, nil
}

// apply makes the change, and fills in what it learns of the flow.
func (c *change) apply(ctx context.Context, client *admin.Client, who string) (err error) {
	if c.Action == RunSchedule {
		c.Flow.TraceID, err = client.RunSchedule(ctx, c.Flow.Endpoint, who)
		return err
	}
	f, err := client.FindFlow(ctx, c.Flow.Stage, c.Flow.ID)
	if err != nil {
		return err
	}
	switch c.Flow.WaitingFlow = f; c.Action {
	case CancelFlow:
		return client.CancelFlow(ctx, admin.FlowRef{Stage: f.Stage, ID: f.ID, Key: f.Key}, who)
	case UnblockKey:
		return client.UnblockKey(ctx, admin.FlowRef{Stage: f.Stage, ID: f.ID, Key: f.Key}, who)
	}
	return client.ResumeFlow(ctx, admin.FlowRef{Stage: f.Stage, ID: f.ID, Key: f.AwaitKey}, []byte(c.Input), who)
}
