package main

import (
	"context"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/ThreeDotsLabs/watermill"
	wsql "github.com/ThreeDotsLabs/watermill-sql/v4/pkg/sql"
	"github.com/ThreeDotsLabs/watermill/components/forwarder"
	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/matsgen/matsgen/examples/benchmark/flows"
)

// A mill is one service on Watermill.
type mill struct {
	*env
	db         *pgxpool.Pool
	publisher  message.Publisher
	subscriber message.Subscriber
	router     *message.Router
}

var millLog = watermill.NewStdLogger(false, false)

// setUpWatermill inserts, publishes with a confirm, and acknowledges. With no
// inbox or outbox a lone INSERT needs no BEGIN and COMMIT.
func setUpWatermill(ctx context.Context, e *env) (starter, error) {
	return startMills(ctx, e, nil, func(m *mill, _ *message.Message, step int, o flows.Order) (err error) {
		if isTypical(e.Variant) {
			err = pgx.BeginFunc(ctx, m.db, func(tx pgx.Tx) error { return e.doStepOnPgx(ctx, tx, step, o) })
		} else {
			err = e.doStepOnPgx(ctx, m.db, step, o)
		}
		if err != nil || step == lastStep {
			return err
		}
		return publishOrder(m.publisher, e.queue(step+1), o)
	})
}

// setUpWatermillSQL commits an inbox key, the INSERT and an outbox row together.
func setUpWatermillSQL(ctx context.Context, e *env) (starter, error) {
	var outbox wsql.SubscriberConfig
	if e.Settings[offsets] == 1 {
		outbox.SchemaAdapter, outbox.OffsetsAdapter = wsql.DefaultPostgreSQLSchema{}, wsql.DefaultPostgreSQLOffsetsAdapter{}
	} else {
		outbox.SchemaAdapter, outbox.OffsetsAdapter = wsql.PostgreSQLQueueSchema{}, wsql.PostgreSQLQueueOffsetsAdapter{DeleteOnAck: true}
	}
	outbox.PollInterval = time.Duration(e.Settings[pollMillis]) * time.Millisecond
	outbox.InitializeSchema = true

	prepare := func(m *mill, service int) error {
		if _, err := m.db.Exec(ctx, `CREATE TABLE inbox (id uuid PRIMARY KEY)`); err != nil || service == shopService {
			return err
		}
		return m.addForwarders(outbox)
	}
	return startMills(ctx, e, prepare, func(m *mill, msg *message.Message, step int, o flows.Order) error {
		return pgx.BeginFunc(ctx, m.db, func(tx pgx.Tx) error {
			tag, err := tx.Exec(ctx, `INSERT INTO inbox VALUES ($1) ON CONFLICT DO NOTHING`, msg.UUID)
			if err != nil || tag.RowsAffected() == 0 {
				return err
			}
			if err := e.doStepOnPgx(ctx, tx, step, o); err != nil || step == lastStep {
				return err
			}
			inTx, err := wsql.NewPublisher(wsql.TxFromPgx(tx), wsql.PublisherConfig{SchemaAdapter: outbox.SchemaAdapter}, watermill.NopLogger{})
			if err != nil {
				return err
			}
			config := forwarder.PublisherConfig{ForwarderTopic: outboxTopic(rand.IntN(e.Settings[forwarders]))}
			return publishOrder(forwarder.NewPublisher(inTx, config), e.queue(step+1), o)
		})
	})
}

func outboxTopic(i int) string { return fmt.Sprintf("outbox%d", i) }

// addForwarders adds several, because each waits for one confirm at a time.
func (m *mill) addForwarders(config wsql.SubscriberConfig) error {
	for i := range m.Settings[forwarders] {
		outbox, err := wsql.NewSubscriber(wsql.BeginnerFromPgx(m.db), config, millLog)
		if err != nil {
			return err
		}
		f, err := forwarder.NewForwarder(outbox, m.publisher, millLog, forwarder.Config{ForwarderTopic: outboxTopic(i)})
		if err != nil {
			return err
		}
		if err := m.launch(f.Run, f.Running()); err != nil {
			return err
		}
	}
	return nil
}

func startMills(ctx context.Context, e *env, prepare func(*mill, int) error, handle func(*mill, *message.Message, int, flows.Order) error) (starter, error) {
	var mills [services]*mill
	for service := range mills {
		m, err := newMill(ctx, e)
		if err == nil && prepare != nil {
			err = prepare(m, service)
		}
		if err != nil {
			return nil, err
		}
		mills[service] = m
	}
	for step, service := range route {
		m := mills[service]
		// A subscription hands out one message at a time, so concurrency takes several.
		for i := range e.Settings[handlers] {
			m.router.AddConsumerHandler(fmt.Sprint(step, "/", i), e.queue(step), m.subscriber, func(msg *message.Message) error {
				var o flows.Order
				if err := json.Unmarshal(msg.Payload, &o); err != nil {
					return err
				}
				e.enter(o.ID, step)
				return handle(m, msg, step, o)
			})
		}
	}
	for _, m := range mills {
		if err := m.launch(m.router.Run, m.router.Running()); err != nil {
			return nil, err
		}
	}
	return func(_ context.Context, o flows.Order) error {
		return publishOrder(mills[shopService].publisher, e.queue(0), o)
	}, nil
}

func newMill(ctx context.Context, e *env) (m *mill, err error) {
	m = &mill{env: e}
	// A forwarder holds a connection while it publishes.
	if m.db, err = e.newPool(ctx, e.Settings[pool]+e.Settings[forwarders]); err != nil {
		return nil, err
	}
	if m.publisher, m.subscriber, err = e.transport().forWatermill(ctx, e); err != nil {
		return nil, err
	}
	m.router, err = message.NewRouter(message.RouterConfig{}, millLog)
	return m, err
}

// launch starts a router or a forwarder, and waits until it is running.
func (m *mill) launch(run func(context.Context) error, running <-chan struct{}) error {
	ended := make(chan error, 1)
	go func() {
		err := run(context.Background())
		ended <- err
		m.fail(err)
	}()
	select {
	case <-running:
		return nil
	case err := <-ended:
		return err
	}
}

func publishOrder(publisher message.Publisher, queue string, o flows.Order) error {
	body, err := json.Marshal(o)
	if err != nil {
		return err
	}
	return publisher.Publish(queue, message.NewMessage(watermill.NewUUID(), body))
}

// newPool opens a new database through pgx's own interface, the peers' fastest.
func (e *env) newPool(ctx context.Context, size int) (*pgxpool.Pool, error) {
	address, err := e.newPostgres(ctx)
	if err != nil {
		return nil, err
	}
	return pgxpool.New(ctx, fmt.Sprintf("%s&pool_max_conns=%d", address, size))
}
