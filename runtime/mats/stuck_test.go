package mats_test

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/google/uuid"
	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/matsgen/matsgen/internal/testserver"
	"github.com/matsgen/matsgen/runtime/codegen"
	"github.com/matsgen/matsgen/runtime/driver"
	"github.com/matsgen/matsgen/runtime/mats"
	"github.com/matsgen/matsgen/runtime/postgres"
	"github.com/matsgen/matsgen/runtime/rabbit"
)

// A faultyBroker is a fabric whose test breaks queues behind the nodes' backs.
type faultyBroker struct {
	*fabric
	server   *testserver.RabbitServer
	operator *amqp.Channel
}

func newFaultyBroker(t *testing.T, server *testserver.RabbitServer, options ...rabbit.Option) *faultyBroker {
	t.Parallel()
	conn := must(amqp.Dial(server.URL()))
	t.Cleanup(func() { conn.Close() })
	f := newFabric(t, rabbit.New(server.URL(), options...), must(postgres.Open(testserver.Postgres(t))))
	return &faultyBroker{f, server, must(conn.Channel())}
}

func (f *faultyBroker) deleteQueue(name string) {
	must(f.operator.QueueDelete(f.prefix+name, false, false, false))
}

// makeClassic gives a queue arguments that nodes cannot declare it with.
func (f *faultyBroker) makeClassic(name string) {
	f.deleteQueue(name)
	must(f.operator.QueueDeclare(f.prefix+name, true, false, false, false, nil))
}

// control suspends or resumes the broker's process for the queue T.hung.
func (f *faultyBroker) control(action string) {
	must(f.server.Ctl(f.ctx, "eval", fmt.Sprintf(
		`{ok, Q} = rabbit_amqqueue:lookup(rabbit_misc:r(<<"/">>, queue, <<%q>>)), sys:%s(amqqueue:get_pid(Q)).`, f.prefix+"T.hung", action)))
}

// fill has a queue reject messages until the policy of its name is cleared.
func (f *faultyBroker) fill(name string) {
	must(f.server.Ctl(f.ctx, "set_policy", f.prefix+name, f.prefix+name+"$", `{"max-length": 1, "overflow": "reject-publish"}`))
	conn := f.conn()
	f.eventually("the queue is full", func() bool {
		result := make(chan error, 1)
		conn.Publish(f.ctx, driver.Message{To: driver.Queue{Name: name}}, func(err error) { result <- err })
		return <-result != nil
	})
}

// leaveInOutbox adds rows that have been due for a while.
func (f *faultyBroker) leaveInOutbox(to driver.Queue, rows int) {
	var changes driver.Changes
	for range rows {
		changes.Outbox = append(changes.Outbox, driver.OutboxRow{
			ID: uuid.New(), Fabric: f.prefix, Due: time.Now().Add(-time.Hour), Message: driver.Message{To: to, Body: []byte("{}")},
		})
	}
	f.check(f.store.Begin(time.Time{}).Commit(f.ctx, changes, false))
}

// wantStuck waits for the node's description and the log to hold all the parts.
func (f *faultyBroker) wantStuck(node *mats.Node, parts ...string) {
	f.Helper()
	for _, part := range parts {
		f.eventually("the node tells of "+part, func() bool {
			f.check(node.Health())
			return strings.Contains(string(must(json.Marshal(node.Describe()))), part) && strings.Contains(f.logs.String(), part)
		})
	}
}

func (f *faultyBroker) wantAllSent(node *mats.Node) {
	f.Helper()
	f.eventually("the outbox is empty, and nothing is stuck", func() bool {
		return f.count("mats_outbox") == 0 && !strings.Contains(string(must(json.Marshal(node.Describe()))), `"stuck`)
	})
}

// The cases share a broker, because starting one is slow.
func TestStuckQueueOrLargeMessageHurtsNoOther(t *testing.T) {
	t.Parallel()
	server := testserver.OwnRabbit(t, testserver.RabbitConfig("max_message_size = 1048576"))
	t.Run("timer", func(t *testing.T) { timerPassesStuckRows(newFaultyBroker(t, server, rabbit.Timeout(10*time.Second))) })
	t.Run("prefetch", func(t *testing.T) { stageOutlivesStuckQueues(newFaultyBroker(t, server, rabbit.Timeout(time.Hour))) })
	t.Run("topic", func(t *testing.T) { eventPassesFullSubscription(newFaultyBroker(t, server)) })
	t.Run("size", func(t *testing.T) { largeMessageWaitsAlone(newFaultyBroker(t, server)) })
}

func timerPassesStuckRows(f *faultyBroker) {
	const rows = 1500
	node := f.node()
	noter := hostNoter(node, "T.note")
	f.start(node)
	f.check(codegen.NewTerminator[string](node, "T.hung").Send(f.ctx, "declares the queue"))
	f.control("suspend")
	f.fill("T.full")
	f.makeClassic("T.refused")
	for _, name := range []string{"T.refused", "T.hung", "T.full"} {
		f.leaveInOutbox(driver.Queue{Name: name}, rows)
	}

	f.check(noter.Send(f.ctx, "timer", mats.After(100*time.Millisecond)))
	f.wantNotes("timer")
	if untried := f.count("mats_outbox WHERE claims = 0"); untried < rows {
		f.Fatalf("the timer waited until only %d stuck rows had not been tried", untried)
	}
	f.wantStuck(node, "T.refused", "inequivalent arg", "T.full", "rejected", "T.hung", "did not answer")

	f.control("resume")
	must(f.server.Ctl(f.ctx, "clear_policy", f.prefix+"T.full"))
	f.deleteQueue("T.refused")
	f.wantAllSent(node)
	for _, name := range []string{"T.refused", "T.hung", "T.full"} {
		f.eventually(name+" has its messages", func() bool {
			return must(f.operator.QueueDeclarePassive(f.prefix+name, true, false, false, false, nil)).Messages >= rows
		})
	}
	if lines := strings.Count(f.logs.String(), "\n"); lines > 50 {
		f.Errorf("it logged %d lines", lines)
	}
}

func stageOutlivesStuckQueues(f *faultyBroker) {
	const each = 500 // more than a stage prefetches, and than a channel has credit for
	node := f.node()
	hung, noter := codegen.NewTerminator[string](node, "T.hung"), hostNoter(node, "T.note")
	router := hostTerminator(node, "T.route", func(ctx context.Context, _ *mats.Stage, text string) error {
		switch text {
		case "hung":
			return hung.Send(ctx, text)
		case "dead":
			return mats.Refuse(errors.New("no good"))
		}
		return noter.Send(ctx, text)
	})
	sender := f.node(withoutStore)
	f.start(node, sender)
	f.check(hung.Send(f.ctx, "declares the queue"))
	f.control("suspend")
	f.makeClassic("T.route~dead")

	f.sendAll(codegen.NewTerminator[string](sender, "T.route"), strings.Fields(strings.Repeat("hung dead ", each))...)
	f.check(router.Send(f.ctx, "healthy"))
	f.wantNotes("healthy")
	f.wantStuck(node, "T.route~dead")

	f.control("resume")
	f.deleteQueue("T.route~dead")
	f.wantAllSent(node)
	f.take("T.route~dead", each)
}

func eventPassesFullSubscription(f *faultyBroker) {
	node := f.node()
	codegen.Subscribe(node, "T.news", "T.reader", func(ctx context.Context, s *mats.Stage, text string) error {
		return note(ctx, s.Tx(), text)
	}, nil)
	f.start(node)
	f.fill("T.full")
	f.check(f.operator.QueueBind(f.prefix+"T.full", f.prefix+"T.news", f.prefix+"~topic", false, nil))
	publish := func(texts []string) {
		f.check(node.Transact(f.ctx, func(ctx context.Context, _ mats.Tx) (err error) {
			for _, text := range texts {
				err = errors.Join(err, codegen.NewTopic[string](node, "T.news").Publish(ctx, text, mats.After(time.Millisecond)))
			}
			return err
		}))
	}
	events := numbered(100)
	publish(events[:50])
	f.wantStuck(node, "T.news")
	publish(events[50:])
	f.wantNotes(events...)
	f.deleteQueue("T.full")
	f.wantAllSent(node)
}

func largeMessageWaitsAlone(f *faultyBroker) {
	data := make([]byte, 2800<<10)
	must(rand.Read(data))
	large := mats.Attach("data", data)
	node := f.node(longLeases) // so a small message that fails with the large one is late
	noter := hostNoter(node, "T.note", throughBroker)
	f.start(node)
	want := numbered(5)
	f.check(node.Transact(f.ctx, func(ctx context.Context, _ mats.Tx) error {
		err := noter.Send(ctx, "large", large)
		for _, text := range want {
			err = errors.Join(err, noter.Send(ctx, text))
		}
		return err
	}))
	f.wantNotes(want...)
	f.wantStuck(node, "T.note", "takes 286", "max_message_size is 1048576")

	f.wantError(noter.Send(f.ctx, "direct", large), "takes 286", "1048576")
	other := f.node() // which has yet to learn the limit
	f.start(other)
	fromOther := codegen.NewTerminator[string](other, "T.note")
	f.wantError(fromOther.Send(f.ctx, "non-persistent", large, mats.NonPersistent()), "takes 286", "1048576")
	f.check(fromOther.Send(f.ctx, "after", mats.NonPersistent()))
	f.check(noter.Send(f.ctx, "timer", mats.After(time.Millisecond)))
	want = append(want, "after", "timer")
	f.wantNotes(want...)
	f.check(other.Stop(f.ctx))

	must(f.server.Ctl(f.ctx, "eval", "application:set_env(rabbit, max_message_size, 4194304), persistent_term:put(max_message_size, 4194304)."))
	f.wantNotes(append(want, "large")...)
	f.wantAllSent(node)
	f.check(noter.Send(f.ctx, "direct", large))
}

func TestReplyQueueOfAnotherShapeLeavesTheNodeHealthy(t *testing.T) {
	f := newFaultyBroker(t, testserver.Rabbit(t))
	node := f.node()
	shouter := hostFunc(node, "T.shout", shout)
	f.start(node)
	f.makeClassic("T.replies")
	f.check(shouter.Request(f.ctx, "x", codegen.NewReplyTo[string]("T.replies", "")))
	f.wantStuck(node, "T.replies", "inequivalent arg")
	f.wantReply(shouter, "y", "Y")
	f.check(node.Health())

	f.deleteQueue("T.replies")
	f.take("T.replies", 1)
	f.wantAllSent(node)
}
