package mats_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/uuid"

	"github.com/matsgen/matsgen/internal/testserver"
	"github.com/matsgen/matsgen/runtime/driver"
	"github.com/matsgen/matsgen/runtime/internal/flow"
	"github.com/matsgen/matsgen/runtime/mats"
	"github.com/matsgen/matsgen/runtime/memory"
	"github.com/matsgen/matsgen/runtime/postgres"
)

// A setClock shows the time that it was last set to.
type setClock struct {
	mu     sync.Mutex
	now    time.Time
	alarms map[*func()]time.Time
}

// on2030 returns a time of day on a day of January 2030, which begins with a Tuesday.
func on2030(day int, clock string) time.Time {
	return must(time.Parse(time.DateTime, fmt.Sprintf("2030-01-%02d %s:00", day, clock)))
}

func newSetClock(now time.Time) *setClock {
	return &setClock{now: now, alarms: map[*func()]time.Time{}}
}

func (c *setClock) use(config *mats.Config) { config.Clock = c }

func (c *setClock) Now() time.Time {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.now
}

func (c *setClock) At(t time.Time, f func()) func() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.alarms[&f] = t
	c.ring()
	return func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		delete(c.alarms, &f)
	}
}

func (c *setClock) set(now time.Time) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.now = now
	c.ring()
}

func (c *setClock) ring() {
	for f, t := range c.alarms {
		if !t.After(c.now) {
			delete(c.alarms, f)
			go (*f)()
		}
	}
}

// deploy starts a replica whose ticks leave their day and time as notes.
func (f *fabric) deploy(expression string, adjust ...func(*mats.Config)) *mats.Node {
	node := f.node(adjust...)
	mats.Schedule(node, "T.tick", expression, "UTC", func(ctx context.Context, s *mats.Stage, due time.Time) error {
		return note(ctx, s.Tx(), due.Format("2 15:04"))
	}, mats.Concurrency(1))
	f.start(node)
	return node
}

// wantTicks waits for the last of the ticks, and then compares them all.
func (f *fabric) wantTicks(want ...string) {
	f.Helper()
	f.eventually("the tick of "+want[len(want)-1]+" has run", func() bool { return slices.Contains(f.notes(), want[len(want)-1]) })
	f.wantNotes(want...)
}

func TestSevenIsSunday(t *testing.T) {
	f := localFabric(t)
	clock := newSetClock(on2030(1, "00:00"))
	f.deploy("0 4 * * 7", clock.use)
	clock.set(on2030(6, "04:00"))
	f.wantTicks("6 04:00")
}

func TestTicksGoOnThroughTheLastDayOfALeapYear(t *testing.T) {
	f := localFabric(t)
	// No system's table of changes reaches this year.
	clock := newSetClock(time.Date(2040, 12, 30, 22, 30, 0, 0, time.UTC))
	node := f.node(clock.use)
	mats.Schedule(node, "T.tick", "0 * * * *", "Europe/Oslo", func(ctx context.Context, s *mats.Stage, due time.Time) error {
		return note(ctx, s.Tx(), due.Format("2 15:04"))
	})
	f.start(node)
	var want []string
	for hour := range 4 {
		clock.set(time.Date(2040, 12, 30, 23+hour, 0, 0, 0, time.UTC))
		want = append(want, fmt.Sprintf("31 %02d:00", hour))
		f.wantTicks(want...)
	}
}

func TestOfTheTicksWhileNoReplicaRunsTheFirstRuns(t *testing.T) {
	onEachStore(t, func(f *fabric) {
		clock := newSetClock(on2030(1, "00:30"))
		f.check(f.deploy("@hourly", clock.use).Stop(f.ctx))
		clock.set(on2030(1, "04:30"))
		f.deploy("0 * * * *", clock.use)
		f.deploy("@hourly", clock.use)
		f.wantTicks("1 01:00")
		f.eventually("the rest are skipped", func() bool { return strings.Contains(f.logs.String(), "ticks skipped") })
		clock.set(on2030(1, "05:00"))
		f.wantTicks("1 01:00", "1 05:00")
	})
}

func TestOfTheTicksInADatabaseOutageTheFirstRuns(t *testing.T) {
	t.Parallel()
	address := testserver.Postgres(t)
	f := newFabric(t, memory.New(), must(postgres.Open(address)))
	database, address := behindProxy(t, address)
	store := must(postgres.Open(address))
	t.Cleanup(func() { f.check(store.Close()) })
	clock := newSetClock(on2030(1, "00:30"))
	proxied := func(c *mats.Config) { c.Store = store }
	node := f.deploy("@hourly", clock.use, proxied)
	f.deploy("@hourly", clock.use, proxied)
	database.Refuse(true)
	database.Cut()
	for _, at := range []string{"01:00", "02:00", "03:00", "04:00"} {
		clock.set(on2030(1, at))
		f.wantHealth(node, "database")
	}
	database.Refuse(false)
	f.wantTicks("1 01:00")
	f.eventually("the rest are skipped", func() bool { return strings.Contains(f.logs.String(), "ticks skipped") })
	clock.set(on2030(1, "05:00"))
	f.wantTicks("1 01:00", "1 05:00")
}

// A cutBroker fails every publish while it is cut.
type cutBroker struct {
	driver.Broker
	cut      atomic.Bool
	failures atomic.Int32
}

type cutConn struct {
	driver.Conn
	broker *cutBroker
}

func (b *cutBroker) Connect(ctx context.Context, client driver.Client) (driver.Conn, error) {
	conn, err := b.Broker.Connect(ctx, client)
	return cutConn{conn, b}, err
}

func (c cutConn) Publish(ctx context.Context, m driver.Message, done func(error)) {
	if !c.broker.cut.Load() {
		c.Conn.Publish(ctx, m, done)
		return
	}
	c.broker.failures.Add(1)
	done(errors.New("the broker is away"))
}

func TestOfTheTicksInABrokerOutageTheFirstRuns(t *testing.T) {
	for _, restart := range []bool{false, true} {
		t.Run(fmt.Sprint("restart=", restart), func(t *testing.T) {
			f := localFabric(t)
			broker := &cutBroker{Broker: f.broker}
			f.broker = broker
			clock := newSetClock(on2030(1, "00:30"))
			replicas := []*mats.Node{f.deploy("@hourly", clock.use), f.deploy("@hourly", clock.use)}
			broker.cut.Store(true)
			for _, at := range []string{"01:00", "02:00", "03:00", "04:00", "04:30"} {
				failures := broker.failures.Load()
				clock.set(on2030(1, at))
				f.eventually("a publish has failed", func() bool { return broker.failures.Load() > failures })
			}
			if restart {
				for _, replica := range replicas {
					f.check(replica.Stop(f.ctx))
				}
			}
			if broker.cut.Store(false); restart {
				f.deploy("@hourly", clock.use)
			}
			f.wantTicks("1 01:00")
			f.eventually("the rest are skipped", func() bool { return strings.Contains(f.logs.String(), "ticks skipped") || f.count("notes") > 1 })
			clock.set(on2030(1, "05:00"))
			f.wantTicks("1 01:00", "1 05:00")
		})
	}
}

func TestOnlyTheExpressionsOfRunningReplicasTick(t *testing.T) {
	f := localFabric(t)
	clock := newSetClock(on2030(1, "00:00"))
	old := f.deploy("0 3 * * *", clock.use)
	clock.set(on2030(1, "00:10"))
	f.check(f.deploy("0 2 * * *", clock.use).Stop(f.ctx)) // a canary that is withdrawn
	clock.set(on2030(1, "03:00"))
	f.wantTicks("1 03:00")

	// During a rollout both tick, whichever replica gets the message.
	clock.set(on2030(1, "03:10"))
	current := f.deploy("0 4 * * *", clock.use)
	f.check(old.Pause(f.ctx, "T.tick"))
	clock.set(on2030(1, "04:00"))
	f.wantTicks("1 03:00", "1 04:00")
	clock.set(on2030(2, "03:00"))
	f.wantTicks("1 03:00", "1 04:00", "2 03:00")

	f.check(old.Stop(f.ctx))
	clock.set(on2030(2, "04:00"))
	f.wantTicks("1 03:00", "1 04:00", "2 03:00", "2 04:00")
	clock.set(on2030(3, "04:00"))
	f.wantTicks("1 03:00", "1 04:00", "2 03:00", "2 04:00", "3 04:00")

	// An expression that comes back has missed nothing.
	f.check(current.Stop(f.ctx))
	f.deploy("0 3 * * *", clock.use)
	clock.set(on2030(4, "03:00"))
	f.wantTicks("1 03:00", "1 04:00", "2 03:00", "2 04:00", "3 04:00", "4 03:00")
}

func TestMissedTickRunsIfTheNewExpressionNamesItToo(t *testing.T) {
	f := localFabric(t)
	clock := newSetClock(on2030(1, "00:00"))
	f.check(f.deploy("0 3 * * *", clock.use).Stop(f.ctx))
	clock.set(on2030(1, "05:00"))
	f.deploy("0 1,3 * * *", clock.use)
	f.wantTicks("1 03:00")
}

// setTickTimer writes the outbox row with which the first release sets a tick.
func (f *fabric) setTickTimer(now, due time.Time) {
	id := uuid.Must(uuid.NewV7())
	tick := must(flow.Start(flow.Initiation{
		Flow: flow.Identity{ID: id, App: "test"}, To: "T.tick", Data: must(json.Marshal(due)), IdempotencyKey: due.Format(time.RFC3339),
	}, now.UnixMilli())).Envelope
	tick.DueAt = due.UnixMilli()
	m := driver.Message{To: driver.Queue{Name: "T.tick"}, ID: tick.ID.String(), Body: must(flow.Encode(tick))}
	f.check(f.store.Enqueue(f.ctx, f.store.DB(), []driver.OutboxRow{{ID: id, Fabric: f.prefix, Due: due, Message: m}}))
}

func TestTicksThatWereSetAsTimers(t *testing.T) {
	f := localFabric(t)
	clock := newSetClock(on2030(1, "04:30"))
	f.check(f.store.Migrate(f.ctx))
	f.setTickTimer(on2030(1, "00:00"), on2030(1, "04:00"))
	f.deploy("0 4 * * *", clock.use)
	f.wantTicks("1 04:00")

	// The first of these is not among the expression's times, and the second is sent anew as well.
	f.setTickTimer(on2030(1, "00:00"), on2030(1, "05:00"))
	f.setTickTimer(on2030(1, "00:00"), on2030(2, "04:00"))
	clock.set(on2030(1, "05:00"))
	f.wantTicks("1 04:00", "1 05:00")
	clock.set(on2030(2, "04:00"))
	f.eventually("all are handled", func() bool { return f.count("mats_inbox") == 3 && f.count("mats_outbox") == 0 })
	f.wantNotes("1 04:00", "1 05:00", "2 04:00")
}
