package engine

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/matsgen/matsgen/runtime/driver"
	"github.com/matsgen/matsgen/runtime/internal/control"
	"github.com/matsgen/matsgen/runtime/internal/database"
	"github.com/matsgen/matsgen/runtime/internal/flow"
	"github.com/matsgen/matsgen/runtime/internal/keys"
	"github.com/matsgen/matsgen/runtime/internal/listing"
	"github.com/matsgen/matsgen/runtime/internal/tenancy"
)

// operated is a node as a [control.Flows]. This file has its queries.
type operated struct {
	node *Node
	*connection
	databaseID string
}

// newOperated reads the database's id now, so that the node can tell it during an outage.
func (n *Node) newOperated(ctx context.Context, c *connection) (*operated, error) {
	o := &operated{node: n, connection: c}
	store, noStore := n.db.Store()
	if noStore != nil {
		return o, nil //nolint:nilerr // Its inventory then names no database.
	}
	return o, database.Retry(ctx, n.dbTracker, func(ctx context.Context) (err error) {
		o.databaseID, err = tenancy.DatabaseID(ctx, store, n.config.Prefix)
		return err
	})
}

func (o *operated) Inventory() *control.Inventory {
	n := o.node
	inventory := &control.Inventory{Database: o.databaseID, Troubled: n.Health() != nil}
	for _, h := range n.hosted.all() {
		inventory.Stages = append(inventory.Stages, h.id)
		if h.Key != nil && h.handler.Name == "" {
			inventory.Keyed = append(inventory.Keyed, h.id)
		}
		if h.handler.CheckResume != nil {
			inventory.Awaits = append(inventory.Awaits, h.id)
		}
		if s := h.handler.schedule; s != nil {
			inventory.Schedules = append(inventory.Schedules, control.Schedule{
				ID: h.id, Expression: s.expression, Zone: s.times.Zone().String(), Next: s.times.Next(n.config.Clock.Now()), Paused: h.pool.Status().Paused,
			})
		}
	}
	return inventory
}

func (o *operated) List(ctx context.Context, query control.Query) (control.Page, error) {
	store, err := o.node.db.Store()
	if err != nil {
		return control.Page{}, fmt.Errorf("a list %w", err)
	}
	page, err := listing.Page(ctx, store, o.node.config.Prefix, query, o.node.config.Clock.Now())
	for i, e := range page.Entries {
		// A count takes two statements, which is too much for every entry of every page.
		if e.IsLive() && (query.Key != "" || e.Activity == flow.Dead) {
			if _, page.Entries[i].Queued, err = o.keys.Status(ctx, store.DB(), flow.EndpointOf(e.Stage), e.Key); err != nil && !errors.Is(err, keys.ErrNotLive) {
				return control.Page{}, err
			}
			err = nil
		}
	}
	return page, err
}

func (o *operated) ReadKeys(ctx context.Context, endpoint string, names []string) (page control.Page, _ error) {
	store, err := o.node.db.Store()
	if err != nil {
		return page, fmt.Errorf("a key %w", err)
	}
	for _, name := range names[:min(len(names), driver.MaxPage)] {
		info, queued, err := o.keys.Status(ctx, store.DB(), endpoint, name)
		if errors.Is(err, keys.ErrNotLive) {
			continue
		} else if err != nil {
			return control.Page{}, err
		}
		entry := listing.Entry(o.node.config.Prefix, info)
		entry.Queued = queued
		page.Entries = append(page.Entries, entry)
	}
	return page, nil
}

// A ParkedCount is a mats.Parked.
type ParkedCount struct {
	Stage  string
	Flows  int
	Oldest time.Duration
}

// CountParked is as for mats.Node.Parked.
func (n *Node) CountParked(ctx context.Context, limit int) ([]ParkedCount, error) {
	store, noStore := n.db.Store()
	if noStore != nil {
		return nil, nil //nolint:nilerr // Nothing can be parked.
	}
	if _, err := n.beginSend(ctx); err != nil {
		return nil, err
	}
	defer n.life.Senders.Done()
	stored, err := store.CountWaits(ctx, n.config.Prefix, limit)
	if err != nil {
		return nil, err
	}
	byStage := map[string]driver.WaitCount{}
	for _, count := range stored {
		byStage[count.Stage] = count
	}
	var counts []ParkedCount
	for _, h := range n.hosted.all() {
		stored := byStage[n.config.Prefix+h.id]
		count := ParkedCount{Stage: h.id, Flows: stored.Count}
		if !stored.Oldest.IsZero() {
			count.Oldest = max(0, n.config.Clock.Now().Sub(stored.Oldest))
		}
		counts = append(counts, count)
	}
	return counts, nil
}
