package main

// The cases here time endpoints that have a key.

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/matsgen/matsgen/examples/benchmark/flows"
	"github.com/matsgen/matsgen/runtime/mats"
)

const (
	manyKeys    = 10_000
	keyedRounds = 3
)

// withKey gives orders one of many keys, each in its turn.
func withKey(o flows.Order) flows.Order {
	o.Customer = strconv.FormatInt(o.ID%manyKeys, 10)
	return o
}

// keyedRateCase compares two terminators that differ only in that one has a key. Both get the
// same orders, from a client with a database, and make one INSERT.
func keyedRateCase(backlog int) caseFunc {
	return probeCase(func(ctx context.Context, p *probe) (string, error) {
		host := func(node *mats.Node) {
			p.hostNote(node)
			flows.HostTurn(node, func(ctx context.Context, s *mats.Stage, o flows.Order) error { return p.work(ctx, s, 0, o) })
		}
		// A first start creates the queues.
		service, err := p.serve(ctx, host)
		if err == nil {
			err = service.Stop(ctx)
		}
		if err != nil {
			return "", err
		}
		receiving, err := p.compareKeyed(func(to mats.Terminator[flows.Order]) (float64, error) {
			return p.receiveRate(ctx, host, to, p.size(backlog))
		})
		if err != nil {
			return "", err
		}
		if _, err := p.serve(ctx, host); err != nil {
			return "", err
		}
		sending, err := p.compareKeyed(func(to mats.Terminator[flows.Order]) (float64, error) { return p.sendRate(ctx, to) })
		if err != nil {
			return "", err
		}
		transacting, err := p.compareKeyed(func(to mats.Terminator[flows.Order]) (float64, error) {
			return p.rate(ctx, func(ctx context.Context, o flows.Order) error {
				return p.client.Transact(ctx, func(ctx context.Context, _ mats.Tx) error { return to.Send(ctx, withKey(o)) })
			})
		})
		if err != nil {
			return "", err
		}
		return fmt.Sprintf("the rate with %d keys, against none; medians (min-max) of %d interleaved rounds"+
			"\n    receiving a backlog alone      %s\n    Send and receiving             %s\n    Send in Transact and receiving %s",
			manyKeys, keyedRounds, receiving, sending, transacting), p.check(ctx)
	})
}

// compareKeyed takes a ratio in each round. The endpoints take turns to go first.
func (p *probe) compareKeyed(rate func(mats.Terminator[flows.Order]) (float64, error)) (string, error) {
	endpoints := [2]mats.Terminator[flows.Order]{p.Turn, p.Note}
	var rates [2][]float64
	var ratios []float64
	for round := range keyedRounds {
		for _, i := range []int{round % 2, 1 - round%2} {
			r, err := rate(endpoints[i])
			if err != nil {
				return "", err
			}
			rates[i] = append(rates[i], r)
		}
		ratios = append(ratios, 100*rates[0][round]/rates[1][round])
	}
	return fmt.Sprintf("%3.0f%% (%.0f-%.0f): %.0f against %.0f flows/s",
		median(ratios), slices.Min(ratios), slices.Max(ratios), median(rates[0]), median(rates[1])), nil
}

// rate times flows from their send until their stage begins.
func (p *probe) rate(ctx context.Context, start starter) (float64, error) {
	s, err := p.loaded(ctx, p.awaited(start), caseLoad)
	return s.Flows, err
}

func (p *probe) sendRate(ctx context.Context, to mats.Terminator[flows.Order]) (float64, error) {
	return p.rate(ctx, func(ctx context.Context, o flows.Order) error { return to.Send(ctx, withKey(o)) })
}

// receiveRate has a service work off n requests that are all on the broker when it starts. The
// first tenth is for warming up.
func (p *probe) receiveRate(ctx context.Context, host func(*mats.Node), to mats.Terminator[flows.Order], n int) (float64, error) {
	before := p.ran.Load()
	if err := p.sendInBulk(ctx, to, n, func() flows.Order { return withKey(p.nextOrder()) }); err != nil {
		return 0, err
	}
	if err := poll(ctx, func() (sent bool, err error) {
		err = p.clientStore.DB().GetContext(ctx, &sent, `SELECT NOT EXISTS (SELECT FROM mats_outbox)`)
		return sent, err
	}); err != nil {
		return 0, err
	}
	var warm, last time.Time
	var timing errgroup.Group // The stages may begin before Start returns.
	timing.Go(func() (err error) {
		if warm, err = p.awaitStages(ctx, before+int64(n/10)); err == nil {
			last, err = p.awaitStages(ctx, before+int64(n))
		}
		return err
	})
	service, err := p.serve(ctx, host)
	if err != nil {
		return 0, err
	}
	if err := timing.Wait(); err != nil {
		return 0, err
	}
	return float64(n-n/10) / last.Sub(warm).Seconds(), service.Stop(ctx)
}

// awaitStages returns the time by which the job has begun n stages.
func (d *driver) awaitStages(ctx context.Context, n int64) (time.Time, error) {
	err := poll(ctx, func() (bool, error) { return d.ran.Load() >= n, nil })
	return time.Now(), err
}

// sendInBulk sends n orders, many to a transaction.
func (p *probe) sendInBulk(ctx context.Context, to mats.Terminator[flows.Order], n int, next func() flows.Order) error {
	const each = 100
	for ; n > 0; n -= each {
		if err := p.client.Transact(ctx, func(ctx context.Context, _ mats.Tx) (err error) {
			for i := 0; i < min(n, each) && err == nil; i++ {
				err = to.Send(ctx, next())
			}
			return err
		}); err != nil {
			return err
		}
	}
	return nil
}

// blockedKeyCase queues requests behind a flow that awaits, and then cancels that flow. The
// other keys are timed before, while and after the long queue is there.
func blockedKeyCase(short, long int) caseFunc {
	return probeCase(func(ctx context.Context, p *probe) (string, error) {
		service, err := p.serve(ctx, func(node *mats.Node) { flows.HostParker(node, p.work) })
		if err != nil {
			return "", err
		}
		short, long := p.size(short), p.size(long)
		var before, during, after float64
		shortDrain, err := p.whileBlocked(ctx, service, short, func() error { return nil })
		if err != nil {
			return "", err
		}
		if before, err = p.sendRate(ctx, p.Park); err != nil {
			return "", err
		}
		longDrain, err := p.whileBlocked(ctx, service, long, func() (err error) {
			during, err = p.sendRate(ctx, p.Park)
			return err
		})
		if err != nil {
			return "", err
		}
		if after, err = p.sendRate(ctx, p.Park); err != nil {
			return "", err
		}
		eachShort, eachLong := millis(shortDrain)/float64(short), millis(longDrain)/float64(long)
		return fmt.Sprintf("other keys keep %.0f%% of their rate with %d behind one: %.0f flows/s, against %.0f before and %.0f after"+
			"\n    %d drain in %.1f s and %d in %.1f s: %.2f and %.2f ms each, a ratio of %.2f",
			200*during/(before+after), long, during, before, after,
			short, shortDrain.Seconds(), long, longDrain.Seconds(), eachShort, eachLong, eachLong/eachShort), p.check(ctx)
	})
}

// whileBlocked calls meanwhile with n requests parked behind one key. It returns the time from
// the cancel that frees the key until the last of them begins.
func (p *probe) whileBlocked(ctx context.Context, service *mats.Node, n int, meanwhile func() error) (time.Duration, error) {
	const key = "blocked"
	if err := p.Park.Send(ctx, flows.Order{Customer: key}); err != nil {
		return 0, err
	}
	if err := p.sendInBulk(ctx, p.Park, n, func() flows.Order {
		o := p.nextOrder()
		o.Customer = key
		return o
	}); err != nil {
		return 0, err
	}
	if err := awaitParked(ctx, service, key, n); err != nil {
		return 0, err
	}
	if err := meanwhile(); err != nil {
		return 0, err
	}
	ran, began := p.ran.Load(), time.Now()
	if err := flows.CancelPark(ctx, service, key); err != nil {
		return 0, err
	}
	last, err := p.awaitStages(ctx, ran+int64(n))
	return last.Sub(began), err
}

// awaitParked waits until the flow for a key awaits, with so many requests behind it.
func awaitParked(ctx context.Context, service *mats.Node, key string, queued int) error {
	return poll(ctx, func() (bool, error) {
		status, err := flows.StatusPark(ctx, service, key)
		if errors.Is(err, mats.ErrNotLive) {
			return false, nil
		}
		return status.Activity == mats.Awaiting && status.Queued == queued, err
	})
}
