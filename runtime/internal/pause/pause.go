// Package pause keeps the pauses that concern all replicas of an app in its database,
// so that they reach a replica that starts later or did not hear the command.
package pause

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/matsgen/matsgen/runtime/driver"
	"github.com/matsgen/matsgen/runtime/internal/flow"
	"github.com/matsgen/matsgen/runtime/internal/outage"
	"github.com/matsgen/matsgen/runtime/internal/settings"
)

const (
	// rememberedCommands is how far a replica may lag behind the others without recording
	// an old command over a newer one.
	rememberedCommands = 16
	// pollInterval is how long a replica that missed a command may go on without it.
	pollInterval = 2 * time.Second
	// recordTimeout keeps a command that waits for the database from holding up later ones.
	recordTimeout = 10 * time.Second
)

// A Command pauses or resumes an endpoint, or one of its stages.
type Command struct {
	// ID is the same on every replica that hears the command.
	ID       string
	Endpoint string
	// Stage is an id, or empty for all stages, including those of later versions.
	Stage  string
	Paused bool
	By     string
}

func (c Command) covers(stage string) bool {
	return c.Stage == stage || c.Stage == "" && c.Endpoint == flow.EndpointOf(stage)
}

// A record is what is stored for an endpoint. Fields are only ever added.
type record struct {
	Revision int `json:"revision"`
	// All holds for the stages that are not in Stages.
	All    state            `json:"all"`
	Stages map[string]state `json:"stages,omitempty"`
	// Commands are the ids of the latest that were recorded.
	Commands []string `json:"commands,omitempty"`
	By       string   `json:"by,omitempty"`
}

type state struct {
	Paused bool `json:"paused,omitempty"`
	// Revision is that of the record when this was set.
	Revision int `json:"revision,omitempty"`
}

// add passes over a command that another replica has recorded.
func (r *record) add(c Command) {
	if c.ID != "" && slices.Contains(r.Commands, c.ID) {
		return
	}
	r.Revision, r.By = r.Revision+1, c.By
	r.Commands = append(r.Commands[max(0, len(r.Commands)+1-rememberedCommands):], c.ID)
	s := state{c.Paused, r.Revision}
	switch {
	case c.Stage == "":
		r.All, r.Stages = s, nil
	case r.Stages == nil:
		r.Stages = map[string]state{c.Stage: s}
	default:
		r.Stages[c.Stage] = s
	}
}

func (r *record) stateOf(stage string) state {
	if s, found := r.Stages[stage]; found {
		return s
	}
	return r.All
}

// Config describes a replica.
type Config struct {
	Store       driver.Settings
	Prefix, App string
	// Stages are the ids of those that it hosts.
	Stages []string
	// Apply pauses or resumes a stage, and must not block. It is called once for each
	// command, so a stage that is then paused or resumed on this replica alone stays as it is told.
	Apply func(stage string, paused bool, by string)
}

// A Keeper keeps one replica in step with the database.
type Keeper struct {
	config  Config
	syncing *semaphore.Weighted

	mu         sync.Mutex
	unrecorded []Command
	applied    map[string]state
}

// NewKeeper does no I/O.
func NewKeeper(config Config) *Keeper {
	return &Keeper{config: config, syncing: semaphore.NewWeighted(1), applied: map[string]state{}}
}

// Hear applies a command at once, since the database may be the reason for it, and
// leaves it for Sync to record.
func (k *Keeper) Hear(c Command) {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.unrecorded = append(k.unrecorded, c)
	for _, stage := range k.config.Stages {
		if c.covers(stage) {
			k.config.Apply(stage, c.Paused, c.By)
			k.applied[stage] = state{Paused: c.Paused, Revision: heard}
		}
	}
}

// heard is the revision of a state that has not been read back yet.
const heard = -1

// Sync records the commands that were heard, and applies those that were missed.
func (k *Keeper) Sync(ctx context.Context) error {
	ctx, cancel := driver.WithTimeLimit(ctx, outage.StoreTimeout)
	defer cancel()
	if err := k.syncing.Acquire(ctx, 1); err != nil {
		return err
	}
	defer k.syncing.Release(1)
	for {
		values, err := k.config.Store.Settings(ctx, k.config.Prefix, k.row("").Name)
		if err != nil {
			return err
		}
		k.mu.Lock()
		if len(k.unrecorded) == 0 {
			defer k.mu.Unlock()
			return k.apply(values)
		}
		c := k.unrecorded[0]
		k.mu.Unlock()
		if _, err := k.row(c.Endpoint).Update(ctx, func(r *record) error { r.add(c); return nil }); err != nil {
			return err
		}
		k.mu.Lock()
		k.unrecorded = k.unrecorded[1:]
		k.mu.Unlock()
	}
}

func (k *Keeper) row(endpoint string) settings.Row[record] {
	return settings.Row[record]{Store: k.config.Store, Prefix: k.config.Prefix, Name: "pause/" + k.config.App + "/" + endpoint}
}

// apply needs k.mu.
func (k *Keeper) apply(values map[string]string) error {
	for _, stage := range k.config.Stages {
		r, err := k.row(flow.EndpointOf(stage)).Decode(values)
		if err != nil {
			return err
		}
		before, now := k.applied[stage], r.stateOf(stage)
		k.applied[stage] = now
		if now.Paused != before.Paused || now.Revision != before.Revision && before.Revision != heard {
			k.config.Apply(stage, now.Paused, r.By)
		}
	}
	return nil
}

// Watch calls Sync at intervals until ctx ends, and hands each result to report.
func (k *Keeper) Watch(ctx context.Context, report func(error)) {
	for outage.Sleep(ctx, pollInterval) {
		if err := k.Sync(ctx); ctx.Err() == nil {
			report(err)
		}
	}
}

// Run applies a command, and waits a while for it to be recorded.
func (k *Keeper) Run(ctx context.Context, c Command) error {
	k.Hear(c)
	ctx, cancel := context.WithTimeout(ctx, recordTimeout)
	defer cancel()
	if err := k.Sync(ctx); err != nil {
		return fmt.Errorf("done on this replica, which goes on trying to record it for those that start later: %w", err)
	}
	return nil
}
