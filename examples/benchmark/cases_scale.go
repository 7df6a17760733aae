package main

// The cases here give one service a great many of something.

import (
	"context"
	"fmt"
	"math"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
	"golang.org/x/sync/errgroup"

	"github.com/matsgen/matsgen/examples/benchmark/flows"
	"github.com/matsgen/matsgen/runtime/mats"
)

// waitingCallsCase holds the service back until n calls wait for it.
func waitingCallsCase(n int) caseFunc {
	return probeCase(func(ctx context.Context, p *probe) (string, error) {
		gate := make(chan struct{})
		insert := p.work
		p.work = func(ctx context.Context, s *mats.Stage, step int, o flows.Order) error {
			<-gate
			return insert(ctx, s, step, o)
		}
		// A first start creates the queue, which the calls would otherwise wait for.
		service, err := p.serve(ctx, p.hostEcho)
		if err != nil {
			return "", err
		}
		if err := service.Stop(ctx); err != nil {
			return "", err
		}
		before, began := peakResidentMB(), time.Now()
		calls, calling := errgroup.WithContext(ctx)
		for range n {
			calls.Go(func() error { return p.call(calling, p.nextOrder()) })
		}
		if err := p.awaitDepth(calling, "Probe.echo", n); err != nil {
			return "", err
		}
		placed, resident, idle := time.Since(began), peakResidentMB(), idleCPU(ctx, p.Window/2)
		if _, err := p.serve(ctx, p.hostEcho); err != nil {
			return "", err
		}
		began = time.Now()
		close(gate)
		if err := calls.Wait(); err != nil {
			return "", err
		}
		return fmt.Sprintf("%d placed in %.1f s and answered in %.1f s; waiting: %d MB resident (%d before), %.1f%% of a core",
			n, placed.Seconds(), time.Since(began).Seconds(), resident, before, idle), p.check(ctx)
	})
}

// awaitDepth waits until a stage's queue holds n messages.
func (e *env) awaitDepth(ctx context.Context, stage string, n int) error {
	return withChannel(e.Rabbit, func(channel *amqp.Channel) error {
		return poll(ctx, func() (bool, error) {
			queue, err := channel.QueueDeclarePassive(e.Run+"."+stage, true, false, false, false, nil)
			return queue.Messages >= n, err
		})
	})
}

// idleCPU returns the percentage of a core that this process uses while it sleeps.
func idleCPU(ctx context.Context, d time.Duration) float64 {
	before := ownCPU()
	sleep(ctx, d)
	return 100 * float64(ownCPU()-before) / float64(d)
}

// manyStagesCase counts the idle client's CPU too, so that figure errs high.
func manyStagesCase(stages int) caseFunc {
	return probeCase(func(ctx context.Context, p *probe) (string, error) {
		host := func(node *mats.Node) { flows.HostCopies(node, p.work, stages/3) }
		began := time.Now()
		first, err := p.serve(ctx, host)
		if err != nil {
			return "", err
		}
		fresh := time.Since(began)
		if err := first.Stop(ctx); err != nil {
			return "", err
		}
		began = time.Now()
		if _, err := p.serve(ctx, host); err != nil {
			return "", err
		}
		again := time.Since(began)
		sleep(ctx, time.Second)
		idle := idleCPU(ctx, 2*p.Window)
		return fmt.Sprintf("starts in %.1f s with new queues, %.1f s with existing ones; idle: %.2f%% of a core, %d database connections, %d MB resident",
			fresh.Seconds(), again.Seconds(), idle, p.serviceStore.DB().Stats().OpenConnections, peakResidentMB()), nil
	})
}

// backlogCase compares a stage's rate on a short queue and on a long one. In
// both, a message is sent for each that is handled. The client shares the
// process, so the memory errs high. The backlog is never drained, so only the
// first half's rows are checked.
func backlogCase(n int) caseFunc {
	return probeCase(func(ctx context.Context, p *probe) (string, error) {
		handled := make(chan struct{}, math.MaxInt32)
		insert := p.work
		p.work = func(ctx context.Context, s *mats.Stage, step int, o flows.Order) error {
			handled <- struct{}{}
			return insert(ctx, s, step, o)
		}
		topUp := func(ctx context.Context, o flows.Order) error {
			if err := p.send(ctx, o); err != nil {
				return err
			}
			return receive(ctx, handled)
		}
		var rates [2]float64
		for i, depth := range []int{0, n} {
			if err := p.sendMany(ctx, depth, p.Note); err != nil {
				return "", err
			}
			service, err := p.serve(ctx, p.hostNote)
			if err != nil {
				return "", err
			}
			s, err := p.loaded(ctx, topUp, caseLoad)
			if err == nil && depth == 0 {
				err = p.check(ctx)
			}
			if err == nil {
				err = service.Stop(ctx)
			}
			if err != nil {
				return "", err
			}
			rates[i] = s.Steps
		}
		return fmt.Sprintf("%.0f%% of the empty rate (%.0f against %.0f stages/s) with %d waiting; peak %d MB resident",
			100*rates[1]/rates[0], rates[1], rates[0], n, peakResidentMB()), nil
	})
}

func (p *probe) sendMany(ctx context.Context, n int, to mats.Terminator[flows.Order]) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(2 * caseLoad)
	for range n {
		group.Go(func() error { return to.Send(ctx, p.nextOrder()) })
	}
	return group.Wait()
}
