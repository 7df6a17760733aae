package monitor

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"

	"github.com/matsgen/matsgen/runtime/admin"
	"github.com/matsgen/matsgen/runtime/mats"
	"github.com/matsgen/matsgen/runtime/monitor/internal/display"
)

const (
	maxGaps       = 20
	flowsPerMatch = 10
)

// A flowRow is an entry of a list, with the links to the questions that its reader may answer.
type flowRow struct {
	admin.WaitingFlow
	Cancel, Resume, Unblock string
}

// Level is the CSS class of its activity.
func (f flowRow) Level() string {
	return map[mats.Activity]string{mats.Dead: "bad", mats.Retrying: "warn", admin.Early: "warn"}[f.Activity]
}

// LetterFilter finds a dead flow's letter. A filter matches parts of texts, so that a key such
// as 7 would find most letters.
func (f flowRow) LetterFilter() string {
	if len(f.TraceID) > len(f.Key) {
		return f.TraceID
	}
	return f.Key
}

// Explain says what its activity means.
func (f flowRow) Explain() string {
	return map[mats.Activity]string{
		mats.Ready:    "Its stage is about to run, or is running.",
		mats.Calling:  "It waits for a reply.",
		mats.Awaiting: "It waits to be resumed.",
		mats.Sleeping: "It waits for its timer.",
		mats.Retrying: "Its stage has failed, and will be tried again.",
		mats.Dead:     "It is a dead letter, and still holds its key.",
		admin.Queued:  "This request waits for its turn at its key.",
		admin.Early:   "This request has overtaken an earlier one with its key, and awaits that message.",
		admin.Held:    "This resume waits for its flow.",
	}[f.Activity]
}

// flowRows leaves out the entries that the reader may not see. filter is that of the list
// which an action is to lead back to.
func (a access) flowRows(r *http.Request, flows []admin.WaitingFlow, filter url.Values) (rows []flowRow) {
	for _, f := range flows {
		if a.mayRead(r, f.Endpoint) {
			link := func(action Action, applies bool) string {
				if !applies || !a.mayAll(r, action, f.Endpoint) {
					return ""
				}
				return newChange(action, f.Stage, f.ID, filter).Link()
			}
			rows = append(rows, flowRow{f, link(CancelFlow, f.CanCancel), link(ResumeFlow, f.CanResume), link(UnblockKey, f.CanUnblock)})
		}
	}
	return rows
}

// flowFilter returns the fields that choose a page of the list.
func flowFilter(form url.Values) url.Values { return pick(form, "endpoint", "key", "trace", "after") }

type flowsPage struct {
	Query admin.FlowQuery
	Rows  []flowRow
	Gaps  display.Part[admin.Gap]
	// Pending says that the services have yet to answer, and Err why there is no list.
	Pending bool
	Err     error
	// Restricted says that the reader may not see some endpoints.
	Restricted  bool
	First, Next string
	// Endpoints are offered in the filter.
	Endpoints []string
}

func (p flowsPage) Filtered() bool { return p.Query.Endpoint+p.Query.Key+p.Query.TraceID != "" }

func (m *Monitor) flows(r *http.Request) (page, error) {
	r.Form.Set("endpoint", display.EndpointOf(r.Form.Get("endpoint"))) // The list shows stages, and people copy from it.
	filter := flowFilter(r.Form)
	// A key or a trace id may begin or end with a space.
	q := admin.FlowQuery{Endpoint: strings.TrimSpace(filter.Get("endpoint")), Key: filter.Get("key"), TraceID: filter.Get("trace"), After: filter.Get("after")}
	if q.Endpoint != "" {
		if _, _, err := m.access.boxOf(r, Read); err != nil {
			return page{}, err
		}
	}
	m.surveyor.replicas.peek() // so that they are asked meanwhile
	list, err := lookUp(r.Context(), m.lookups, r.URL.RequestURI(), func(ctx context.Context, _ reporter) (admin.FlowPage, error) {
		return m.client.Flows(ctx, q)
	})
	body := &flowsPage{Query: q, Rows: m.access.flowRows(r, list.Flows, filter), Gaps: display.FirstOf(list.Gaps, maxGaps)}
	answer := page{Template: "flow-list", Title: "Flows", Tab: "flows", Body: body}
	if errors.As(err, new(progress)) {
		body.Pending, answer.status = true, http.StatusAccepted
	} else if err != nil {
		body.Err, answer.status = err, statusOf(err)
	}
	body.Endpoints, body.Restricted = m.readable(r)
	if filter.Del("after"); q.After != "" {
		body.First = "flows?" + filter.Encode()
	}
	if filter.Set("after", list.Next); list.Next != "" {
		body.Next = "flows?" + filter.Encode()
	}
	return answer, nil
}

// readable returns the endpoints that the reader may see, and whether there are others. A page
// says only that, since a count of what it leaves out would tell which keys they have.
func (m *Monitor) readable(r *http.Request) (ids []string, restricted bool) {
	all := m.surveyor.survey(r.Context()).endpoints
	for _, e := range all {
		if m.access.mayRead(r, e.ID) {
			ids = append(ids, e.ID)
		}
	}
	return ids, len(ids) < len(all)
}

// flowMatches are what waits with a text as its key, its trace id or its endpoint.
type flowMatches struct {
	lists []flowMatch
	gaps  []admin.Gap
	err   error
}

type flowMatch struct {
	// As names the field that has the text.
	As     string
	filter url.Values
	admin.FlowPage
	Rows []flowRow
}

func (f flowMatch) Link() string { return "flows?" + f.filter.Encode() }

// searchFlows allows that spaces around the text may be a slip, or part of a key.
func searchFlows(ctx context.Context, client *admin.Client, typed string) (found flowMatches) {
	text := strings.TrimSpace(typed)
	found.lists = []flowMatch{{As: "key", filter: url.Values{"key": {typed}}}, {As: "trace id", filter: url.Values{"trace": {text}}}}
	if text != typed {
		found.lists = append(found.lists, flowMatch{As: "key, without the spaces around it", filter: url.Values{"key": {text}}})
	}
	if checkEndpoint(text) == nil {
		found.lists = append(found.lists, flowMatch{As: "endpoint", filter: url.Values{"endpoint": {text}}})
	}
	errs := make([]error, len(found.lists))
	var group sync.WaitGroup
	for i, l := range found.lists {
		group.Go(func() {
			q := admin.FlowQuery{Endpoint: l.filter.Get("endpoint"), Key: l.filter.Get("key"), TraceID: l.filter.Get("trace"), Limit: flowsPerMatch}
			found.lists[i].FlowPage, errs[i] = client.Flows(ctx, q)
		})
	}
	group.Wait()
	for i, l := range found.lists {
		if !errors.Is(errs[i], admin.ErrNotFound) && !errors.Is(errs[i], admin.ErrInvalid) { // A search may be for any text.
			found.err = cmp.Or(found.err, errs[i])
		}
		for _, gap := range l.Gaps {
			if !slices.ContainsFunc(found.gaps, func(g admin.Gap) bool { return g.Service == gap.Service && g.Text == gap.Text }) {
				found.gaps = append(found.gaps, gap)
			}
		}
	}
	return found
}

// flowHits are the part of a search's page that is not about letters.
type flowHits struct {
	Lists      []flowMatch
	Schedules  schedulesPage
	Gaps       display.Part[admin.Gap]
	Err        error
	Restricted bool
}

// flowHits returns what the reader may see of matches, which others may share.
func (m *Monitor) flowHits(r *http.Request, text string, found flowMatches) flowHits {
	hits := flowHits{Schedules: m.listSchedules(r, strings.TrimSpace(text)), Gaps: display.FirstOf(found.gaps, maxGaps), Err: found.err}
	_, hits.Restricted = m.readable(r)
	for _, l := range found.lists {
		if l.Rows = m.access.flowRows(r, l.Flows, l.filter); len(l.Rows) > 0 || l.Next != "" {
			hits.Lists = append(hits.Lists, l)
		}
	}
	return hits
}
