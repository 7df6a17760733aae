package mats_test

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/matsgen/matsgen/runtime/driver"
	"github.com/matsgen/matsgen/runtime/mats"
)

// throughBroker is for a stage whose messages must not be handed over, though their sender is on its node.
var throughBroker = mats.SingleActive()

// A publishLog lists the queues that a node has published to.
type publishLog struct {
	driver.Broker
	mu     sync.Mutex
	queues []string
}

type loggedConn struct {
	driver.Conn
	log *publishLog
}

func (l *publishLog) wrap(config *mats.Config) { l.Broker, config.Broker = config.Broker, l }

func (l *publishLog) Connect(ctx context.Context, client driver.Client) (driver.Conn, error) {
	conn, err := l.Broker.Connect(ctx, client)
	return loggedConn{conn, l}, err
}

func (c loggedConn) Publish(ctx context.Context, m driver.Message, done func(error)) {
	c.log.mu.Lock()
	c.log.queues = append(c.log.queues, m.To.Name)
	c.log.mu.Unlock()
	c.Conn.Publish(ctx, m, done)
}

func (l *publishLog) has(queue string) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Contains(l.queues, queue)
}

func (f *fabric) sendInOneTx(node *mats.Node, to mats.Terminator[string], texts ...string) {
	f.Helper()
	f.check(node.Transact(f.ctx, func(ctx context.Context, _ mats.Tx) error {
		for _, text := range texts {
			f.check(to.Send(ctx, text))
		}
		return nil
	}))
}

func TestHopWithinANodeSkipsTheBrokerWhereThatIsSafe(t *testing.T) {
	onEachStore(t, func(f *fabric) {
		var log publishLog
		node := f.node(log.wrap)
		noters := map[string]mats.Terminator[string]{
			"T.plain":       hostNoter(node, "T.plain"),
			"T.single":      hostNoter(node, "T.single", mats.SingleActive()),
			"T.atLeastOnce": hostNoter(node, "T.atLeastOnce", mats.AtLeastOnce()),
			"T.paused":      hostNoter(node, "T.paused"),
		}
		f.start(node)
		f.check(node.Pause(f.ctx, "T.paused"))
		for id, noter := range noters {
			f.sendInOneTx(node, noter, id)
			if want := id != "T.plain"; log.has(id) != want {
				f.Errorf("published to %s: %v, want %v", id, !want, want)
			}
		}
		f.check(node.Resume(f.ctx, "T.paused"))
		f.wantNotes("T.plain", "T.single", "T.atLeastOnce", "T.paused")
		f.eventually("the outbox is emptied", func() bool { return f.count("mats_outbox") == 0 })
	})
}

func TestReplicasShareABurstFromWithinOneOfThem(t *testing.T) {
	f := serverFabric(t)
	const workers = 4
	var running [2]atomic.Int64
	var slow mats.Terminator[string]
	var sender *mats.Node
	release := make(chan struct{})
	for i := range running {
		sender = f.node()
		slow = hostTerminator(sender, "T.slow", func(ctx context.Context, s *mats.Stage, text string) error {
			running[i].Add(1)
			<-release
			return note(ctx, s.Tx(), text)
		}, mats.Concurrency(workers), mats.TimeLimit(patience))
		f.start(sender)
	}
	f.sendInOneTx(sender, slow, numbered(40)...)
	f.eventually("every worker of both has a message", func() bool { return running[0].Load() == workers && running[1].Load() == workers })
	close(release)
	f.wantNotes(numbered(40)...)
}

func TestStopPublishesWhatWasHandedOverAndNotBegun(t *testing.T) {
	f := serverFabric(t)
	node := f.node()
	begun, release := make(chan string, 2), make(chan struct{})
	slow := hostTerminator(node, "T.slow", func(_ context.Context, _ *mats.Stage, text string) error {
		begun <- text
		<-release
		return nil
	}, mats.Concurrency(1), mats.TimeLimit(patience))
	f.start(node)
	f.sendInOneTx(node, slow, "begun", "waiting")
	receive(f, begun)
	stopped := make(chan error)
	go func() { stopped <- node.Stop(f.ctx) }()
	f.take("T.slow", 1)
	close(release)
	f.check(receive(f, stopped))
	if rows := f.count("mats_outbox"); rows > 0 || len(begun) > 0 {
		f.Errorf("%d rows were left, and %d more messages ran", rows, len(begun))
	}
}
