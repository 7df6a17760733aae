package main

// The case here times what finds one parked flow among many.

import (
	"context"
	"fmt"
	"strconv"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/matsgen/matsgen/examples/benchmark/flows"
	matsdriver "github.com/matsgen/matsgen/runtime/driver"
	"github.com/matsgen/matsgen/runtime/mats"
	"github.com/matsgen/matsgen/runtime/rabbit"
)

const (
	parkedPage = 50

	// fillParked copies a real flow's rows $1 times, under other keys. The copies have been
	// parked for up to $1 milliseconds longer.
	fillParked = `
		WITH copies AS (
			INSERT INTO mats_waits (id, timer, size, parts, stage, body, activity, flow_key, await_key, trace_id, trace_hash, since, due_at)
			SELECT gen_random_uuid(), timer, size, parts, stage, body, activity, 'copy' || n, 'copy' || n,
				md5(n::text), hashint8extended(n, 0), since - n, due_at
			FROM (SELECT * FROM mats_waits ORDER BY since LIMIT 1) AS original, generate_series($1::bigint, 1, -1) AS n
			RETURNING id)
		INSERT INTO mats_keys (id, wait_id, queue, head, tail, early)
		SELECT gen_random_uuid(), id, gen_random_uuid(), 0, 0, 0 FROM copies`
)

// A parking is a service with a database of its own, in which keyed flows await.
type parking struct {
	node     *mats.Node
	store    matsdriver.Store
	prefix   string
	pageSize int
	// middle is half way down the list of waits.
	middle matsdriver.Cursor
}

// parkedCase takes turns between two services. In each, few flows are real, and it uses a tenth
// of those once each. The second is filled up to many with copies.
func parkedCase(few, many int) caseFunc {
	return func(ctx context.Context, e *env) (_ string, err error) {
		few, many := e.size(few), e.size(many)
		var parkings [2]*parking
		for i, total := range []int{few, many} {
			if parkings[i], err = e.park(ctx, few, total); err != nil {
				return "", err
			}
		}
		text := fmt.Sprintf("median ms with %d parked flows and with %d, and their ratio", few, many)
		for _, action := range []struct {
			name string
			do   func(*parking, context.Context, string) error
		}{{"Status", (*parking).status}, {fmt.Sprint("page of ", e.size(parkedPage)), (*parking).page}, {"page by key", (*parking).find}, {"Cancel", (*parking).cancel}} {
			var times [2][]time.Duration
			for key := 0; key < few; key += 10 {
				for _, i := range []int{key / 10 % 2, 1 - key/10%2} {
					began := time.Now()
					if err := action.do(parkings[i], ctx, strconv.Itoa(key)); err != nil {
						return "", fmt.Errorf("%s: %w", action.name, err)
					}
					times[i] = append(times[i], time.Since(began))
				}
			}
			small, large := millis(median(times[0])), millis(median(times[1]))
			text += fmt.Sprintf("\n    %-12s %6.2f %6.2f  %.2f", action.name, small, large, large/small)
		}
		return text, nil
	}
}

// park starts a service with total parked flows, of which some are real. Their keys count from 0.
func (e *env) park(ctx context.Context, genuine, total int) (*parking, error) {
	db, err := e.postgresStore(ctx)
	if err != nil {
		return nil, err
	}
	p := &parking{store: matsdriver.StoreOf(db), prefix: fmt.Sprintf("%s.of%d.", e.Run, total), pageSize: e.size(parkedPage)}
	if p.node, err = mats.New(mats.Config{App: "service", Broker: rabbit.New(e.Rabbit), Store: db, Prefix: p.prefix}); err != nil {
		return nil, err
	}
	flows.HostParker(p.node, nil)
	if err := p.node.Start(ctx); err != nil {
		return nil, err
	}
	if err := p.parkReal(ctx, genuine); err != nil {
		return nil, err
	}
	if _, err := db.DB().ExecContext(ctx, fillParked, total-genuine); err != nil {
		return nil, err
	}
	// Or else the server would tidy up after the filling while we measure.
	for _, chore := range []string{`VACUUM ANALYZE`, `CHECKPOINT`} {
		if _, err := db.DB().ExecContext(ctx, chore); err != nil {
			return nil, err
		}
	}
	err = db.DB().QueryRowContext(ctx, `SELECT since, id FROM mats_waits ORDER BY stage, since, id OFFSET $1 LIMIT 1`, total/2).
		Scan(&p.middle.Millis, &p.middle.ID)
	return p, err
}

func (p *parking) parkReal(ctx context.Context, n int) error {
	to := flows.NewProbeClient(p.node).Park
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(32)
	for i := range n {
		group.Go(func() error {
			if err := to.Send(ctx, flows.Order{Customer: strconv.Itoa(i)}); err != nil {
				return err
			}
			return awaitParked(ctx, p.node, strconv.Itoa(i), 0)
		})
	}
	return group.Wait()
}

func (p *parking) status(ctx context.Context, key string) error {
	_, err := flows.StatusPark(ctx, p.node, key)
	return err
}

func (p *parking) cancel(ctx context.Context, key string) error {
	return flows.CancelPark(ctx, p.node, key)
}

func (p *parking) page(ctx context.Context, _ string) error {
	return p.list(ctx, matsdriver.WaitQuery{Endpoint: "Probe.park", After: p.middle}, p.pageSize)
}

func (p *parking) find(ctx context.Context, key string) error {
	return p.list(ctx, matsdriver.WaitQuery{Key: key}, 1)
}

func (p *parking) list(ctx context.Context, query matsdriver.WaitQuery, want int) error {
	query.Prefix, query.Limit = p.prefix, p.pageSize
	page, err := p.store.ListWaits(ctx, query)
	if err == nil && len(page.Entries) != want {
		err = fmt.Errorf("got %d entries, not %d", len(page.Entries), want)
	}
	return err
}
