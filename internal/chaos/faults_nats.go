package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"syscall"
	"time"

	"github.com/matsgen/matsgen/internal/testserver"
)

// freezeFactor stretches a fault's hold to between 2 and 14 seconds, so that some
// freezes outlast an election, a message's lease and a lock, and some do not.
const freezeFactor = 8

// A natsTarget chooses the member for a fault, and says what it leads.
type natsTarget func(context.Context) (member *testserver.NATSServer, led string, err error)

// A natsStrike returns once the member runs again.
type natsStrike func(ctx context.Context, member *testserver.NATSServer, hold time.Duration) error

func (b *natsBroker) faults() []kind {
	kinds := []kind{
		b.fault("kill-broker", b.busiestLeader, b.kill),
		b.fault("freeze-broker", b.busiestLeader, freeze),
		b.fault("lame-duck-broker", b.busiestLeader, lameDuck),
	}
	if b.size > 1 {
		kinds = append(kinds, b.fault("kill-meta-leader", b.metaLeader, b.kill))
	}
	return kinds
}

// fault ends with the cluster whole, so that the next cannot take its majority.
func (b *natsBroker) fault(name string, target natsTarget, strike natsStrike) kind {
	return kind{name: name, weight: 1, server: func(w *world, ctx context.Context, hold time.Duration) error {
		var member *testserver.NATSServer
		var led string
		err := await(ctx, "a leader", waitLimit, func(ctx context.Context) (err error) {
			member, led, err = target(ctx)
			return err
		})
		if err != nil {
			return err
		}
		w.logf("it strikes %s, the leader of %s", member.Name(), led)
		if err := strike(ctx, member, hold); err != nil {
			return err
		}
		w.logf("%s runs again", member.Name())
		if err := b.members.Ready(ctx); err != nil {
			return err
		}
		return await(ctx, "a leader for each stream", waitLimit, b.allLed)
	}}
}

// kill keeps a cluster's member down until others lead all that it led.
func (b *natsBroker) kill(ctx context.Context, member *testserver.NATSServer, _ time.Duration) error {
	if err := member.Kill(); err != nil {
		return err
	}
	if b.size > 1 {
		if err := await(ctx, "new leaders", waitLimit, b.allLed); err != nil {
			return err
		}
	}
	return member.Restart(ctx)
}

func freeze(ctx context.Context, member *testserver.NATSServer, hold time.Duration) error {
	if err := member.Signal(syscall.SIGSTOP); err != nil {
		return err
	}
	return errors.Join(sleep(ctx, freezeFactor*hold), member.Signal(syscall.SIGCONT))
}

// lameDuck is the shutdown for an upgrade: the server hands over what it leads,
// and closes its clients' connections one by one.
func lameDuck(ctx context.Context, member *testserver.NATSServer, _ time.Duration) error {
	if err := member.Signal(syscall.SIGUSR2); err != nil {
		return err
	}
	err := await(ctx, member.Name()+" to shut down", waitLimit, func(context.Context) error {
		if member.Running() {
			return errNotYet
		}
		return nil
	})
	if err != nil {
		return err
	}
	return member.Restart(ctx)
}

func (b *natsBroker) metaLeader(ctx context.Context) (*testserver.NATSServer, string, error) {
	leader, err := b.members.Leader(ctx)
	return leader, "JetStream", err
}

// busiestLeader finds the leader of the stream that has taken the most messages.
func (b *natsBroker) busiestLeader(ctx context.Context) (*testserver.NATSServer, string, error) {
	streams, err := b.streams(ctx)
	if err != nil {
		return nil, "", err
	}
	streams = slices.DeleteFunc(streams, func(s natsStream) bool { return !s.leads() })
	if len(streams) == 0 {
		return nil, "", errors.New("no member leads a stream")
	}
	busiest := slices.MaxFunc(streams, func(a, b natsStream) int { return cmp.Compare(a.State.Last, b.State.Last) })
	return busiest.member, fmt.Sprintf("%s, with %d messages so far", busiest.Name, busiest.State.Last), nil
}

// allLed fails unless running members lead each stream that they have, and in a cluster JetStream.
func (b *natsBroker) allLed(ctx context.Context) error {
	if b.size > 1 {
		if _, err := b.members.Leader(ctx); err != nil {
			return err
		}
	}
	streams, err := b.streams(ctx)
	if err != nil {
		return err
	}
	return eachHasLeader(streams)
}
