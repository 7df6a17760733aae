package listing

import (
	"context"
	"errors"
	"fmt"

	"github.com/matsgen/matsgen/runtime/driver"
	"github.com/matsgen/matsgen/runtime/internal/control"
	"github.com/matsgen/matsgen/runtime/internal/database"
	"github.com/matsgen/matsgen/runtime/internal/flow"
	"github.com/matsgen/matsgen/runtime/internal/keys"
)

var errMovedOn = fmt.Errorf("%w: the flow has ended or moved on since it was listed", control.ErrNotFound)

// A Reader answers the queries of [control.Flows].
type Reader struct {
	Database database.Database
	Keys     *keys.Table
	Prefix   string
	Clock    driver.Clock
}

// List returns a page. It reads the keys of dead flows and, in a query by key, of all entries.
// That takes two statements each, which is too much for every page.
func (r *Reader) List(ctx context.Context, query control.Query) (control.Page, error) {
	store, err := r.Database.Store()
	if err != nil {
		return control.Page{}, fmt.Errorf("a list %w", err)
	}
	page, err := readPage(ctx, store, r.Prefix, query, r.Clock.Now())
	if err != nil {
		return page, err
	}
	notLive := map[string]bool{} // by stage, for the requests that are queued with the query's key
	for i := range page.Entries {
		e := &page.Entries[i]
		_, known := notLive[e.Stage]
		switch {
		case e.IsLive() && (query.Key != "" || e.Activity == flow.Dead):
			_, e.Queued, err = r.Keys.Status(ctx, store.DB(), flow.EndpointOf(e.Stage), e.Key)
		case e.Activity == flow.Queued && query.Key != "" && !known:
			_, _, err = r.Keys.Status(ctx, store.DB(), e.Stage, e.Key)
			notLive[e.Stage] = err != nil
		}
		if err != nil && !errors.Is(err, keys.ErrNotLive) {
			return control.Page{}, err
		}
		e.Blocked = e.Activity == flow.Early || e.Activity == flow.Queued && notLive[e.Stage]
	}
	return page, nil
}

// ReadKeys returns the live flow of each key that has one.
func (r *Reader) ReadKeys(ctx context.Context, endpoint string, names []string) (page control.Page, _ error) {
	store, err := r.Database.Store()
	if err != nil {
		return page, fmt.Errorf("a key %w", err)
	}
	for _, name := range names[:min(len(names), driver.MaxPage)] {
		wait, info, queued, err := r.Keys.LiveWait(ctx, store.DB(), endpoint, name)
		if errors.Is(err, keys.ErrNotLive) {
			continue
		} else if err != nil {
			return control.Page{}, err
		}
		entry := describe(r.Prefix, info)
		entry.Place.ID, entry.Queued = wait, queued
		page.Entries = append(page.Entries, entry)
	}
	return page, nil
}

// LockListed keeps a flow where a list has shown it, until tx ends.
func (r *Reader) LockListed(ctx context.Context, tx driver.Querier, place control.Place) (*flow.Envelope, flow.Activity, error) {
	store, err := r.Database.Store()
	if err != nil {
		return nil, "", err
	}
	row, err := store.LockWait(ctx, tx, place.ID)
	if err != nil {
		return nil, "", err
	} else if row == nil {
		return nil, "", errMovedOn
	}
	parked, err := flow.Decode(row.Body)
	if err != nil {
		return nil, "", err
	}
	// A later flow that awaits the same key gets the same id. No other wait's id is used twice.
	if flow.IsAwait(row.ID, parked) && max(0, row.Since.UnixMilli()) != place.Millis {
		return nil, "", errMovedOn
	}
	return parked, flow.Activity(row.Activity), nil
}
