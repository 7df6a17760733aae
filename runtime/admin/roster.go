package admin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/matsgen/matsgen/runtime/internal/control"
	"github.com/matsgen/matsgen/runtime/internal/flow"
	"github.com/matsgen/matsgen/runtime/printable"
)

const (
	// transitTime is added to a replica's own time limit, for the ways there and back.
	transitTime = 2 * time.Second
	// stragglerTime is for the other hosts of an endpoint, once one has answered.
	stragglerTime = 200 * time.Millisecond
	// maxAsked is how many of a database's replicas are given a query before it counts as failed.
	maxAsked = 2
)

// ErrNoHost is wrapped by the error for an endpoint that no running replica can act on. Nothing was done.
var ErrNoHost = errors.New("no replica answers")

// A Gap is a part of the system that did not answer, so that a list may lack its entries.
type Gap struct {
	// Service is an app, or else the first part of the Endpoints' ids. It is empty if it
	// is not known which services there are.
	Service string `json:"service,omitempty"`
	// Endpoints is set for those that have queues, and no replica that answers.
	Endpoints []string `json:"endpoints,omitempty"`
	// Text is whole sentences.
	Text string `json:"text"`
}

// A roster is the replicas that have answered a roll call, the sound ones first.
type roster struct {
	replicas []control.Answer
	// outdated are those that know nothing of inventories.
	outdated []control.Answer
}

// callRoll listens for [Config.Patience]. If only the hosts of an endpoint are wanted, it listens
// for up to rollCallTime, and ends soon after the first sound one has answered. ctx must end.
func (c *Client) callRoll(ctx context.Context, endpoint string) (r roster, _ error) {
	p, err := c.startPoll(ctx, control.Command{Action: control.TakeInventory})
	if err != nil {
		return r, err
	}
	if endpoint == "" {
		p.await(ctx, c.patience, never)
	} else {
		p.await(ctx, rollCallTime, func() bool {
			return slices.ContainsFunc(slices.Collect(maps.Values(p.byReplica)), func(a control.Answer) bool {
				return a.Inventory != nil && !a.Inventory.Troubled && slices.Contains(a.Inventory.Stages, endpoint)
			})
		})
		p.await(ctx, stragglerTime, never)
	}
	var troubled []control.Answer
	for _, a := range p.answers() {
		switch {
		case a.Inventory == nil:
			r.outdated = append(r.outdated, a)
		case a.Inventory.Troubled:
			troubled = append(troubled, a)
		default:
			r.replicas = append(r.replicas, a)
		}
	}
	r.replicas = append(r.replicas, troubled...)
	return r, cmp.Or(ctx.Err(), c.Health()) // Silence means nothing during an outage.
}

// databases groups the replicas that have a database and are wanted by that database.
func (r roster) databases(wanted func(*control.Inventory) bool) map[string][]control.Answer {
	groups := map[string][]control.Answer{}
	for _, a := range r.replicas {
		if id := a.Inventory.Database; id != "" && wanted(a.Inventory) {
			groups[id] = append(groups[id], a)
		}
	}
	return groups
}

// all returns a list of names from every inventory, sorted and each once.
func (r roster) all(list func(*control.Inventory) []string) (names []string) {
	for _, a := range r.replicas {
		names = append(names, list(a.Inventory)...)
	}
	slices.Sort(names)
	return slices.Compact(names)
}

func stagesOf(i *control.Inventory) []string { return i.Stages }

// lacking returns the error for a name that is not among the known ones of its kind.
func (r roster) lacking(kind, name string, known []string) error {
	if slices.Contains(r.all(stagesOf), flow.EndpointOf(name)) {
		// The endpoint exists, so another one is not what was meant.
		own := slices.DeleteFunc(slices.Clone(known), func(other string) bool { return flow.EndpointOf(other) != flow.EndpointOf(name) })
		hint := suggestion(name, own)
		if hint == "" && len(own) > 0 {
			hint = "; give " + strings.Join(own, " or ")
		}
		return invalid("%s is no %s%s", name, kind, hint)
	}
	if hint := suggestion(name, known); hint != "" {
		return fmt.Errorf("%w for %s%s", ErrNoHost, name, hint)
	}
	return fmt.Errorf("%w for %s; its service is stopped or runs the first release of matsgen, or there is no such %s", ErrNoHost, name, kind)
}

func suggestion(name string, known []string) string {
	if other := nearest(name, known, 3); other != "" {
		return fmt.Sprintf("; did you mean %q?", other)
	}
	return ""
}

// A census is a roster, with what the broker's queues say is missing from it.
type census struct {
	roster
	gaps []Gap
	// endpoints are all that have a host or a queue. It is nil if the queues cannot be listed.
	endpoints []string
}

// takeCensus needs a ctx that ends.
func (c *Client) takeCensus(ctx context.Context) (s census, err error) {
	var overview Overview
	var unlisted error
	var listing sync.WaitGroup
	listing.Go(func() {
		ctx, cancel := context.WithTimeout(ctx, control.QueryTime)
		defer cancel()
		overview, unlisted = c.Queues(ctx)
	})
	s.roster, err = c.callRoll(ctx, "")
	listing.Wait()

	for _, app := range apps(s.outdated) {
		if !slices.Contains(apps(s.replicas), app) {
			s.gaps = append(s.gaps, Gap{Service: app, Text: "It runs the first release of matsgen, which cannot say what waits."})
		}
	}
	if unlisted != nil {
		s.gaps = append(s.gaps, Gap{Text: "A service that is stopped would not be named, since the broker's queues cannot be listed: " + unlisted.Error()})
		return s, err
	}
	hosted, silent := s.all(stagesOf), map[string][]string{}
	s.endpoints = append([]string{}, hosted...)
	for _, q := range overview.Queues {
		if _, isHosted := slices.BinarySearch(hosted, q.Endpoint); !isHosted && q.Kind == QueueOrdinary && q.Stage == q.Endpoint {
			silent[q.Service], s.endpoints = append(silent[q.Service], q.Endpoint), append(s.endpoints, q.Endpoint)
		}
	}
	for _, service := range slices.Sorted(maps.Keys(silent)) {
		text := "No replica answers for " + printable.Cut(strings.Join(silent[service], ", "), 300) + "."
		s.gaps = append(s.gaps, Gap{Service: service, Endpoints: silent[service], Text: text})
	}
	return s, err
}

func apps(replicas []control.Answer) (names []string) {
	for _, a := range replicas {
		names = append(names, a.App)
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// ask gives a command to one replica, which has limit for it. ctx must end.
func (c *Client) ask(ctx context.Context, replica string, command control.Command, limit time.Duration) (control.Answer, error) {
	command.Node = replica
	p, err := c.startPoll(ctx, command)
	if err != nil {
		return control.Answer{}, err
	}
	p.awaitCount(ctx, 1, limit+transitTime)
	a, answered := p.byReplica[replica]
	switch {
	case !answered:
		return a, fmt.Errorf("%w from %s", ErrNoReply, bounded(replica))
	case a.NotFound:
		return a, fmt.Errorf("%w%s", ErrNotFound, strings.TrimPrefix(a.Error, control.ErrNotFound.Error()))
	case a.Invalid:
		return a, fmt.Errorf("%w%s", ErrInvalid, strings.TrimPrefix(a.Error, control.ErrInvalid.Error()))
	case a.Error != "":
		return a, fmt.Errorf("%s: %s", bounded(replica), a.Error)
	}
	return a, nil
}

// queryDatabase has one of a database's replicas run a query, and another if that fails.
func (c *Client) queryDatabase(ctx context.Context, replicas []control.Answer, command control.Command) (_ control.Page, err error) {
	var a control.Answer
	for _, replica := range replicas[:min(len(replicas), maxAsked)] {
		if a, err = c.ask(ctx, replica.Replica, command, control.QueryTime); err == nil {
			break
		}
	}
	return a.Page, err
}
