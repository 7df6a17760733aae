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
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/matsgen/matsgen/runtime/driver"
	"github.com/matsgen/matsgen/runtime/internal/outage"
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

	// stored is the text that the record was read from.
	stored string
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

// Join counts the node among those that use the prefix, or fails with [ErrTaken].
func (t *Tenant) Join(ctx context.Context) error {
	for {
		found, err := t.read(ctx)
		if err != nil {
			return err
		}
		next, err := t.recordToJoin(ctx, found)
		if err != nil {
			return err
		}
		if next == nil {
			continue
		}
		next.Nodes++
		if joined, err := t.write(ctx, *next); joined || err != nil {
			if joined {
				t.token = next.Token
			}
			return err
		}
	}
}

// recordToJoin returns the record under which the node may run, or nil if the record has
// changed meanwhile.
func (t *Tenant) recordToJoin(ctx context.Context, found record) (*record, error) {
	if found.Token == "" {
		return t.takeOver(ctx, found)
	}
	if marked, err := t.Broker.Marked(ctx, found.Token); marked || err != nil {
		return &found, err
	}
	if found.Nodes > 0 {
		latest, err := t.challenge(ctx, found)
		switch {
		case err != nil || latest == nil:
			return nil, err
		case !latest.Challenged:
			if marked, err := t.Broker.Marked(ctx, found.Token); marked || err != nil {
				return latest, err
			}
			return nil, t.taken(found, "it is running")
		}
		found = *latest
	}
	if found.Namespace != t.Broker.Namespace() {
		if due, err := t.Store.NextDue(ctx, t.Prefix); err != nil {
			return nil, err
		} else if !due.IsZero() {
			return nil, t.taken(found, "it has timers or unsent messages. If it has only moved here, run "+
				"DELETE FROM mats_settings WHERE name = '"+setting+"' AND fabric = '"+t.Prefix+"'")
		}
	}
	return t.takeOver(ctx, found)
}

func (t *Tenant) taken(by record, state string) error {
	return fmt.Errorf("%w (%s), and they would take each other's timers, so give one its own Config.Prefix in place of %q; %s",
		ErrTaken, by.Namespace, t.Prefix, state)
}

// challenge returns the record once a running node has answered, or the time for
// that is up. It returns nil if another node has taken over or come first.
func (t *Tenant) challenge(ctx context.Context, found record) (*record, error) {
	if !found.Challenged {
		found.Challenged = true
		if written, err := t.write(ctx, found); !written {
			return nil, err
		}
	}
	for deadline := time.Now().Add(answerTime); ; {
		latest, err := t.read(ctx)
		switch {
		case err != nil || latest.Token != found.Token:
			return nil, err
		case !latest.Challenged || latest.Nodes == 0 || time.Now().After(deadline):
			return &latest, nil
		}
		if !outage.Sleep(ctx, answerInterval) {
			return nil, ctx.Err()
		}
	}
}

func (t *Tenant) takeOver(ctx context.Context, found record) (*record, error) {
	next := &record{Token: rand.Text(), Namespace: t.Broker.Namespace(), stored: found.stored}
	return next, t.Broker.Mark(ctx, next.Token)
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
	found, err := t.read(ctx)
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
	found.Challenged = false
	_, err = t.write(ctx, found)
	return err
}

// Leave undoes Join. If it fails, a node on a new broker only takes longer to start.
func (t *Tenant) Leave(ctx context.Context) {
	for {
		found, err := t.read(ctx)
		if err != nil || found.Token != t.token {
			return
		}
		found.Nodes--
		if written, err := t.write(ctx, found); written || err != nil {
			return
		}
	}
}

// DatabaseID returns a name that is the same for all nodes that share the rows of a
// prefix, and for no others. One of them must have joined.
func DatabaseID(ctx context.Context, store Store, prefix string) (string, error) {
	r, err := (&Tenant{Store: store, Prefix: prefix}).read(ctx)
	sum := sha256.Sum256([]byte(r.Token))
	return hex.EncodeToString(sum[:8]), err
}

func (t *Tenant) read(ctx context.Context) (record, error) {
	ctx, cancel := driver.WithTimeLimit(ctx, outage.StoreTimeout)
	defer cancel()
	settings, err := t.Store.Settings(ctx, t.Prefix, setting)
	r := record{stored: settings[setting]}
	if err != nil || r.stored == "" {
		return r, err
	}
	if err := json.Unmarshal([]byte(r.stored), &r); err != nil {
		return r, fmt.Errorf("the row %q of mats_settings is damaged; delete it: %w", setting, err)
	}
	return r, nil
}

// write reports false if the record has changed since it was read.
func (t *Tenant) write(ctx context.Context, r record) (bool, error) {
	ctx, cancel := driver.WithTimeLimit(ctx, outage.StoreTimeout)
	defer cancel()
	text, _ := json.Marshal(r) // it holds nothing that can fail
	return t.Store.SwapSetting(ctx, t.Prefix, setting, r.stored, string(text))
}
