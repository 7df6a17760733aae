package admin

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/google/uuid"

	"github.com/matsgen/matsgen/runtime/driver"
	"github.com/matsgen/matsgen/runtime/internal/control"
	"github.com/matsgen/matsgen/runtime/internal/flow"
	"github.com/matsgen/matsgen/runtime/internal/outage"
	"github.com/matsgen/matsgen/runtime/mats"
)

// A page of flows has DefaultFlowLimit entries, or up to MaxFlowLimit if its query says so.
const (
	DefaultFlowLimit = 50
	MaxFlowLimit     = driver.MaxPage
)

// Operators see these besides the activities of package mats.
const (
	// Queued is a request that waits for its turn at a key.
	Queued = mats.Activity(flow.Queued)
	// Early is a request that has overtaken one sent before it, and waits for that.
	Early = mats.Activity(flow.Early)
	// Held is a resume that waits for its flow.
	Held = mats.Activity(flow.Held)
)

// A FlowQuery selects the entries that match all of its fields that are set, each exactly.
type FlowQuery struct {
	Endpoint string
	// Key matches an entry's Key or its AwaitKey.
	Key     string
	TraceID string
	// After is the Next of the page before. It stays good as entries come and go.
	After string
	Limit int
}

// A FlowPage is part of what waits. Parked flows come first, the oldest first, and then
// timers, the soonest first.
type FlowPage struct {
	Flows []WaitingFlow `json:"flows"`
	// Next is empty on the last page. A page before that may be short, or even empty.
	Next string `json:"next,omitempty"`
	// Gaps must be shown with the page, which is whole only if there are none.
	Gaps []Gap `json:"gaps,omitempty"`
}

// A WaitingFlow is a flow that is parked in a service's database, or a timer or a retry there.
type WaitingFlow struct {
	// ID is for a [FlowRef]. It changes as the flow moves on.
	ID string `json:"id"`
	// Stage is where the flow will go on. For a delayed event, it and Endpoint are the topic.
	Stage    string `json:"stage"`
	Endpoint string `json:"endpoint"`
	// Activity is one of package mats, or else Queued, Early or Held.
	Activity mats.Activity `json:"activity"`
	// Timer says that this is a message which is due later, and no parked flow: a delayed send, or
	// the pause or the retry of a flow without a key. It is mats.Sleeping or mats.Retrying.
	Timer bool `json:"timer,omitempty"`
	// Key is that of a keyed flow. AwaitKey is what it awaits, cut to 256 bytes. An Early
	// request awaits the message id of its predecessor.
	Key      string `json:"key,omitempty"`
	AwaitKey string `json:"awaitKey,omitempty"`
	TraceID  string `json:"traceId"`
	// Since is when the activity began, and Due when it ends at the latest. Either may be zero.
	Since time.Time `json:"since,omitzero"`
	Due   time.Time `json:"due,omitzero"`
	// Queued counts the requests that wait behind a live keyed flow. They are counted only
	// for a dead flow, and in a query by key.
	Queued int `json:"queued,omitempty"`
	// CanCancel and CanResume say whether [Client.CancelFlow] and [Client.ResumeFlow] apply.
	CanCancel bool `json:"canCancel,omitempty"`
	CanResume bool `json:"canResume,omitempty"`
	// CanUnblock says that [Client.UnblockKey] applies. It is set for an Early request and, in a
	// query by key, for a Queued one whose key has no live flow.
	CanUnblock bool `json:"canUnblock,omitempty"`
}

// Flows asks the running services what waits in their databases. One replica answers for each
// database. A call takes [Config.Patience] and a listing of the queues, and up to 15 seconds
// more if a database does not answer. An Endpoint that nothing knows gives [ErrNotFound].
func (c *Client) Flows(ctx context.Context, q FlowQuery) (FlowPage, error) {
	query, err := q.check()
	if err != nil {
		return FlowPage{}, err
	}
	ctx, cancel := outage.Until(ctx, c.life)
	defer cancel()
	census, err := c.takeCensus(ctx)
	if err != nil {
		return FlowPage{}, err
	}
	pages, gaps := c.queryAll(ctx, census.roster, control.Command{Action: control.ListFlows, Query: query})
	page := mergePages(pages, query.Limit)
	page.Gaps = slices.Concat(gaps, census.gaps)
	if q.Endpoint != "" && q.After == "" && page.Next == "" && len(page.Flows)+len(gaps) == 0 && census.endpoints != nil && !slices.Contains(census.endpoints, q.Endpoint) {
		return page, fmt.Errorf("endpoint %s %w%s", q.Endpoint, ErrNotFound, suggestion(q.Endpoint, census.endpoints))
	}
	return page, ctx.Err()
}

func (q FlowQuery) check() (query control.Query, err error) {
	query = control.Query{
		Endpoint: q.Endpoint, Key: flow.Searchable(q.Key, flow.MaxKey), TraceID: q.TraceID, Limit: cmp.Or(q.Limit, DefaultFlowLimit),
	}
	switch {
	case q.Limit < 0 || q.Limit > MaxFlowLimit:
		return query, invalid("a page has 1 to %d entries", MaxFlowLimit)
	case query.Key == "" && q.Key != "":
		return query, invalid("a key is valid UTF-8 without NUL")
	case q.Endpoint != "":
		err = Box{Endpoint: q.Endpoint}.check()
	}
	if err == nil && q.After != "" {
		query.After, err = parsePlace(q.After)
	}
	return query, err
}

// queryAll returns a page for each database that answers, by its id.
func (c *Client) queryAll(ctx context.Context, r roster, command control.Command) (pages map[string]control.Page, gaps []Gap) {
	pages = map[string]control.Page{}
	var mu sync.Mutex
	var group sync.WaitGroup
	for database, replicas := range r.databases(func(*control.Inventory) bool { return true }) {
		group.Go(func() {
			page, err := c.queryDatabase(ctx, replicas, command)
			mu.Lock()
			defer mu.Unlock()
			if err == nil {
				pages[database] = page
				return
			}
			for _, app := range apps(replicas) {
				gaps = append(gaps, Gap{Service: app, Text: "Its database could not be read: " + err.Error()})
			}
		})
	}
	group.Wait()
	slices.SortFunc(gaps, func(a, b Gap) int { return cmp.Compare(a.Service, b.Service) })
	return pages, gaps
}

// mergePages stops where the first of the pages does, since that one may have more from there on.
func mergePages(pages map[string]control.Page, limit int) FlowPage {
	type located struct {
		control.Entry
		database string
	}
	var all []located
	var end control.Place
	for database, page := range pages {
		for _, e := range page.Entries {
			all = append(all, located{e, database})
		}
		if page.Next != (control.Place{}) && (end == control.Place{} || page.Next.Compare(end) < 0) {
			end = page.Next
		}
	}
	slices.SortFunc(all, func(a, b located) int { return a.Place.Compare(b.Place) })
	// A database gets a new id when its broker is replaced, and may then answer under both.
	all = slices.CompactFunc(all, func(a, b located) bool { return a.Place == b.Place })
	merged := FlowPage{Flows: []WaitingFlow{}}
	for i, e := range all {
		if end != (control.Place{}) && e.Place.Compare(end) > 0 {
			break
		} else if i == limit {
			end = all[i-1].Place
			break
		}
		merged.Flows = append(merged.Flows, WaitingFlow{
			ID: e.database + "_" + formatPlace(e.Place), Stage: e.Stage, Endpoint: flow.EndpointOf(e.Stage), Activity: mats.Activity(e.Activity),
			Timer: e.Place.Timer, Key: e.Key, AwaitKey: e.AwaitKey, TraceID: e.TraceID, Since: e.Since, Due: e.Due, Queued: e.Queued,
			CanCancel: e.IsLive(), CanResume: e.Activity == flow.Awaiting, CanUnblock: e.Blocked,
		})
	}
	if end != (control.Place{}) {
		merged.Next = formatPlace(end)
	}
	return merged
}

func formatPlace(p control.Place) string {
	list := "p"
	if p.Timer {
		list = "t"
	}
	return list + strconv.FormatInt(p.Millis, 10) + "_" + p.ID.String()
}

func parsePlace(text string) (p control.Place, _ error) {
	millis, id, _ := strings.Cut(strings.TrimLeft(text, "pt"), "_")
	p.Timer = strings.HasPrefix(text, "t")
	p.Millis, _ = strconv.ParseInt(millis, 10, 64) // A mistake shows when it is formatted again.
	p.ID, _ = uuid.Parse(id)
	if formatPlace(p) != text {
		return p, invalid("%q is no place in a list of flows", bounded(text))
	}
	return p, nil
}
