// Package tenancy keeps two systems that use different brokers from sharing the
// rows of one prefix in one database, where each would send the other's timers to
// the wrong broker.
//
// A broker has no name that can be relied on: its address differs from client to
// client, and it may be replaced by an empty one. So the database holds a random
// token, and the broker a marker of that name. A node whose broker lacks the marker
// challenges the running nodes to set it again. If they do, and it still lacks the
// marker, they are on another broker. If none is running, the node takes over.
package tenancy

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"time"

	"github.com/matsgen/matsgen/runtime/driver"
	"github.com/matsgen/matsgen/runtime/internal/outage"
	"github.com/matsgen/matsgen/runtime/internal/settings"
)

const (
	setting = "broker"
	// watchInterval is how often a running node looks for a challenge.
	watchInterval = time.Second
	// answerTime leaves a running node time to connect to a broker that has just come back.
	answerTime     = 6 * time.Second
	answerInterval = 50 * time.Millisecond
)

// ErrTaken is wrapped by the error for a prefix that another system uses.
var ErrTaken = errors.New("another system has the same database and the same prefix on another broker")

// Store is the part of a [driver.Store] that holds the record.
type Store interface {
	driver.Settings
	NextDue(ctx context.Context, prefix string) (time.Time, error)
}

// A record says which broker the rows of a prefix are for.
type record struct {
	Token     string `json:"token"`
	Namespace string `json:"namespace"`
	// Nodes counts those that have started and not stopped, killed ones included.
	Nodes      int  `json:"nodes"`
	Challenged bool `json:"challenged,omitempty"`
}

// A Tenant is one node's use of a prefix. Its methods are called one at a time.
type Tenant struct {
	Store  Store
	Broker driver.Markers
	Prefix string
	// Trouble hears if another system takes the prefix while the node is running.
	Trouble *outage.Tracker

	// token is that of the record which counts this node.
	token string
}

func (t *Tenant) row() settings.Row[record] {
	return settings.Row[record]{Store: t.Store, Prefix: t.Prefix, Name: setting}
}

var (
	errMustChallenge = errors.New("nodes may be running on another broker")
	errReplaced      = errors.New("another node has taken over")
)

// Join counts the node among those that use the prefix, or fails with [ErrTaken].
func (t *Tenant) Join(ctx context.Context) error {
	var afterChallenge record
	for {
		found, err := t.row().Update(ctx, func(r *record) error { return t.enter(ctx, r, afterChallenge) })
		if err == nil {
			t.token = found.Token
		}
		if !errors.Is(err, errMustChallenge) {
			return err
		}
		if afterChallenge, err = t.challenge(ctx, found.Token); err != nil && !errors.Is(err, errReplaced) {
			return err
		}
	}
}

// enter adds the node to a record that is for its broker, and otherwise takes over if it may.
func (t *Tenant) enter(ctx context.Context, r *record, afterChallenge record) error {
	if r.Token == "" {
		return t.takeOver(ctx, r)
	}
	switch marked, err := t.Broker.Marked(ctx, r.Token); {
	case marked || err != nil:
		r.Nodes++
		return err
	case r.Token == afterChallenge.Token && !afterChallenge.Challenged:
		return t.taken(*r, "it is running")
	case r.Nodes > 0 && *r != afterChallenge:
		return errMustChallenge
	case r.Namespace != t.Broker.Namespace():
		if due, err := t.Store.NextDue(ctx, t.Prefix); err != nil {
			return err
		} else if !due.IsZero() {
			return t.taken(*r, "it has timers or unsent messages. If it has only moved here, run "+
				"DELETE FROM mats_settings WHERE name = '"+setting+"' AND fabric = '"+t.Prefix+"'")
		}
	}
	return t.takeOver(ctx, r)
}

func (t *Tenant) taken(by record, state string) error {
	return fmt.Errorf("%w (%s), and they would take each other's timers, so give one its own Config.Prefix in place of %q; %s",
		ErrTaken, by.Namespace, t.Prefix, state)
}

// challenge returns the record once a running node has answered, or the time for that is up.
func (t *Tenant) challenge(ctx context.Context, token string) (record, error) {
	err := t.change(ctx, token, func(r *record) { r.Challenged = true })
	for deadline := time.Now().Add(answerTime); err == nil; {
		var latest record
		switch latest, err = t.row().Get(ctx); {
		case err != nil:
		case latest.Token != token:
			err = errReplaced
		case !latest.Challenged || latest.Nodes == 0 || time.Now().After(deadline):
			return latest, nil
		case !outage.Sleep(ctx, answerInterval):
			err = ctx.Err()
		}
	}
	return record{}, err
}

func (t *Tenant) takeOver(ctx context.Context, r *record) error {
	*r = record{Token: rand.Text(), Namespace: t.Broker.Namespace(), Nodes: 1}
	return t.Broker.Mark(ctx, r.Token)
}

// change changes the record if it has the given token.
func (t *Tenant) change(ctx context.Context, token string, change func(*record)) error {
	_, err := t.row().Update(ctx, func(r *record) error {
		if r.Token != token {
			return errReplaced
		}
		change(r)
		return nil
	})
	return err
}

// Watch answers challenges until ctx ends.
func (t *Tenant) Watch(ctx context.Context) {
	for outage.Sleep(ctx, watchInterval) {
		// Other errors are outages, which the rest of the node reports.
		if err := t.check(ctx); err == nil || errors.Is(err, ErrTaken) {
			_ = t.Trouble.Report(err)
		}
	}
}

func (t *Tenant) check(ctx context.Context) error {
	found, err := t.row().Get(ctx)
	switch {
	case err != nil:
		return err
	case found.Token != t.token: // this node was cut off when it was challenged
		return t.Join(ctx)
	case !found.Challenged:
		return nil
	}
	if err := t.Broker.Mark(ctx, t.token); err != nil {
		return err
	}
	return t.change(ctx, t.token, func(r *record) { r.Challenged = false })
}

// Leave undoes Join. If it fails, a node on a new broker only takes longer to start.
func (t *Tenant) Leave(ctx context.Context) {
	_ = t.change(ctx, t.token, func(r *record) { r.Nodes-- })
}

// DatabaseID returns a name that is the same for all nodes that share the rows of a
// prefix, and for no others. One of them must have joined.
func DatabaseID(ctx context.Context, store Store, prefix string) (string, error) {
	r, err := (&Tenant{Store: store, Prefix: prefix}).row().Get(ctx)
	sum := sha256.Sum256([]byte(r.Token))
	return hex.EncodeToString(sum[:8]), err
}
