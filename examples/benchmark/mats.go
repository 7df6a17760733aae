package main

import (
	"context"
	"slices"

	"github.com/jmoiron/sqlx"
	"golang.org/x/sync/errgroup"

	"github.com/matsgen/matsgen/examples/benchmark/flows"
	matsdriver "github.com/matsgen/matsgen/runtime/driver"
	"github.com/matsgen/matsgen/runtime/mats"
	"github.com/matsgen/matsgen/runtime/postgres"
)

// A deployment says how the order flow runs on matsgen. Its zero value is the
// default: the job's broker, a PostgreSQL database for each service, and one INSERT.
type deployment struct {
	broker   matsdriver.Broker
	newStore func(context.Context) (matsdriver.Database, error)
	work     flows.Work
	options  []mats.HostOption
	// oneNode hosts all the services on one node, with one database.
	oneNode bool
	// install, if set, gets each node before it starts.
	install func(*mats.Node) error
}

func setUpMats(ctx context.Context, e *env) (starter, error) {
	return e.deploy(ctx, deployment{options: batching(e.Settings[batchSize])})
}

func setUpMatsLocal(ctx context.Context, e *env) (starter, error) {
	return e.deploy(ctx, deployment{oneNode: true})
}

// batching returns the option for batches of n, or none for 0.
func batching(n int) []mats.HostOption {
	if n == 0 {
		return nil
	}
	return []mats.HostOption{mats.Batch(n)}
}

func setUpMatsNoSQL(ctx context.Context, e *env) (starter, error) {
	return e.deploy(ctx, deployment{
		newStore: func(context.Context) (matsdriver.Database, error) { return nil, nil },
		work: func(_ context.Context, _ *mats.Stage, step int, o flows.Order) error {
			e.enter(o.ID, step)
			return nil
		},
		options: []mats.HostOption{mats.AtLeastOnce()},
	})
}

// deploy starts the services.
func (e *env) deploy(ctx context.Context, d deployment) (starter, error) {
	if d.broker == nil {
		d.broker = e.transport().forMats()
	}
	if d.newStore == nil {
		d.newStore = e.postgresStore
	}
	if d.work == nil {
		d.work = e.inserter(sqlx.DOLLAR)
	}
	var nodes [services]*mats.Node
	for i, service := range [services]struct {
		app  string
		host func(*mats.Node, flows.Work, ...mats.HostOption)
	}{{"order", flows.HostOrder}, {"stock", flows.HostStock}, {"payment", flows.HostPayment}, {"shop", flows.HostShop}} {
		if d.oneNode && i > 0 {
			nodes[i] = nodes[0]
			service.host(nodes[i], d.work, d.options...)
			continue
		}
		store, err := d.newStore(ctx)
		if err != nil {
			return nil, err
		}
		if nodes[i], err = e.newNode(service.app, d.broker, store); err != nil {
			return nil, err
		}
		service.host(nodes[i], d.work, d.options...)
		if d.install != nil {
			if err := d.install(nodes[i]); err != nil {
				return nil, err
			}
		}
	}
	start := flows.Placer(nodes[shopService])
	e.nodes = slices.Compact(nodes[:])
	return start, startNodes(ctx, e.nodes)
}

func (e *env) newNode(app string, broker matsdriver.Broker, store matsdriver.Database) (*mats.Node, error) {
	return mats.New(mats.Config{App: app, Broker: broker, Store: store, Prefix: e.Run + ".", Logger: e.logger})
}

// startNodes starts them side by side, since each waits for its new queues.
func startNodes(ctx context.Context, nodes []*mats.Node) error {
	var group errgroup.Group
	for _, node := range nodes {
		group.Go(func() error { return node.Start(ctx) })
	}
	return group.Wait()
}

func (e *env) postgresStore(ctx context.Context) (matsdriver.Database, error) {
	address, err := e.newPostgres(ctx)
	if err != nil {
		return nil, err
	}
	return postgres.Open(address.String())
}

// inserter returns the work of a stage on Tx, with placeholders of an sqlx bind type.
func (e *env) inserter(bindType int) flows.Work {
	return func(ctx context.Context, s *mats.Stage, step int, o flows.Order) error {
		e.enter(o.ID, step)
		return e.doStep(step, o,
			func(dest any, query string, args ...any) error { return s.Tx().GetContext(ctx, dest, query, args...) },
			func(query string, args ...any) error {
				if bindType == sqlx.QUESTION { // only the INSERT runs on such a database
					query = `INSERT INTO effects VALUES (?, ?, ?)`
				}
				_, err := s.Tx().ExecContext(ctx, query, args...)
				return err
			})
	}
}
