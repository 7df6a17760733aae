package pause_test

import (
	"context"
	"errors"
	"maps"
	"testing"

	"github.com/matsgen/matsgen/runtime/internal/pause"
)

type settings struct {
	values map[string]string
	err    error
}

func (s *settings) Settings(context.Context, string, string) (map[string]string, error) {
	return maps.Clone(s.values), s.err
}

func (s *settings) SwapSetting(_ context.Context, _, name, from, to string) (bool, error) {
	if s.values[name] != from {
		return false, nil
	}
	s.values[name] = to
	return true, nil
}

type replica struct {
	*pause.Keeper
	paused bool
}

func newReplica(store *settings, app string) *replica {
	r := &replica{}
	r.Keeper = pause.NewKeeper(pause.Config{
		Store: store, App: app, Stages: []string{"T.work"},
		Apply: func(_ string, paused bool, _ string) { r.paused = paused },
	})
	return r
}

func (r *replica) want(t *testing.T, paused bool, when string) {
	t.Helper()
	if err := r.Sync(t.Context()); err != nil || r.paused != paused {
		t.Errorf("%s: paused is %v, and the error %v", when, r.paused, err)
	}
}

var (
	stop = pause.Command{ID: "1", Endpoint: "T.work", Paused: true}
	goOn = pause.Command{ID: "2", Endpoint: "T.work"}
)

func TestLateReplicaDoesNotUndoANewerCommand(t *testing.T) {
	store := &settings{values: map[string]string{}}
	prompt, late := newReplica(store, "app"), newReplica(store, "app")
	prompt.Hear(stop)
	prompt.Hear(goOn)
	prompt.want(t, false, "after both commands")
	late.Hear(stop)
	late.want(t, false, "after the first command, late")
	prompt.want(t, false, "after the late replica")
}

func TestPauseInAnOutageHoldsAndIsRecordedLater(t *testing.T) {
	store := &settings{values: map[string]string{}, err: errors.New("away")}
	r := newReplica(store, "app")
	r.Hear(stop)
	if err := r.Sync(t.Context()); err == nil || !r.paused {
		t.Errorf("paused is %v, and the error %v", r.paused, err)
	}
	store.err = nil
	r.want(t, true, "after the outage")
	newReplica(store, "app").want(t, true, "on a new replica")
	newReplica(store, "other").want(t, false, "in another app")
}

func TestLocalChangeStaysUntilTheNextCommand(t *testing.T) {
	store := &settings{values: map[string]string{}}
	r, other := newReplica(store, "app"), newReplica(store, "app")
	r.paused = true
	r.want(t, true, "with no command")
	other.Hear(goOn)
	other.want(t, false, "on the replica that heard")
	r.want(t, false, "after a command that it missed")
}
