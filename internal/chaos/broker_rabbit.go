package main

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/matsgen/matsgen/internal/testserver"
	"github.com/matsgen/matsgen/runtime/driver"
	"github.com/matsgen/matsgen/runtime/rabbit"
)

type rabbitBroker struct {
	size  int
	nodes testserver.RabbitCluster
}

func (*rabbitBroker) name() string { return "rabbitmq" }

func (*rabbitBroker) driver(urls []string) driver.Administrable {
	return rabbit.New(urls[0], rabbit.Fallback(urls[1:]...))
}

func (b *rabbitBroker) faults() []kind {
	return []kind{{name: "kill-broker", weight: 1, server: b.kill}}
}

func (b *rabbitBroker) start(ctx context.Context) (err error) {
	b.nodes, err = testserver.StartRabbitCluster(ctx, b.size)
	return err
}

func (b *rabbitBroker) urls() (urls []string) {
	for _, node := range b.nodes {
		urls = append(urls, node.URL())
	}
	return urls
}

func (b *rabbitBroker) close() { b.nodes.Close() }

type queue struct {
	Name string
	// Messages includes those being handled or moved, but is up to 5 seconds old.
	Messages int
	Leader   string
}

func (q queue) isStage() bool { return !strings.Contains(q.Name, "~") }

func listQueues(ctx context.Context, node *testserver.RabbitServer, column string) ([]queue, error) {
	out, err := node.Ctl(ctx, "list_queues", "--formatter=json", "name", column)
	if err != nil {
		return nil, err
	}
	var queues []queue
	if err := json.Unmarshal([]byte(out), &queues); err != nil {
		return nil, fmt.Errorf("list queues: %w in %q", err, out)
	}
	return queues, nil
}

func (b *rabbitBroker) withChannel(use func(*amqp.Channel) error) error {
	conn, err := amqp.Dial(b.nodes[0].URL())
	if err != nil {
		return err
	}
	defer conn.Close()
	channel, err := conn.Channel()
	if err != nil {
		return err
	}
	return use(channel)
}

// depths does without [driver.Admin], whose listing needs the management plugin.
func (b *rabbitBroker) depths(ctx context.Context) (map[string]int, error) {
	queues, err := listQueues(ctx, b.nodes[0], "messages")
	if err != nil {
		return nil, err
	}
	depths := map[string]int{}
	return depths, b.withChannel(func(channel *amqp.Channel) error {
		for _, q := range queues {
			if holdsCommands(q.Name) {
				continue // asking would keep a killed replica's queue from expiring
			}
			// This count is current, but has only the messages that wait.
			ready, err := channel.QueueDeclarePassive(q.Name, true, false, false, false, nil)
			if err != nil {
				return err
			}
			depths[strings.TrimPrefix(q.Name, queuePrefix)] = max(ready.Messages, q.Messages)
		}
		return nil
	})
}

// leaders asks a node how many stage queues each node leads, and fails unless
// there is a leader for each.
func leaders(ctx context.Context, asked *testserver.RabbitServer) (led map[string]int, total int, err error) {
	queues, err := listQueues(ctx, asked, "leader")
	led = map[string]int{}
	for _, q := range queues {
		if !q.isStage() {
			continue
		}
		if q.Leader == "" {
			return nil, 0, fmt.Errorf("%s has no leader", q.Name)
		}
		led[q.Leader]++
		total++
	}
	return led, total, err
}

func (b *rabbitBroker) kill(w *world, ctx context.Context, _ time.Duration) error {
	if len(b.nodes) > 1 {
		return b.killLeader(w, ctx)
	}
	return b.nodes[0].Restart(ctx)
}

// killLeader kills the node that leads the most stage queues, and keeps it down
// until the others lead them all.
func (b *rabbitBroker) killLeader(w *world, ctx context.Context) error {
	nodes := b.nodes
	var led map[string]int
	var total int
	err := await(ctx, "the stage queues' leaders", waitLimit, func(ctx context.Context) (err error) {
		led, total, err = leaders(ctx, nodes[0])
		return err
	})
	if err != nil {
		return err
	}
	leader := slices.MaxFunc(nodes, func(a, b *testserver.RabbitServer) int { return led[a.Name()] - led[b.Name()] })
	if led[leader.Name()] == 0 {
		return fmt.Errorf("no node leads a stage queue: %v", led)
	}
	if err := leader.Kill(); err != nil {
		return err
	}
	w.logf("killed %s, the leader of %d of %d stage queues", leader.Name(), led[leader.Name()], total)

	survivor := nodes[(slices.Index(nodes, leader)+1)%len(nodes)]
	err = await(ctx, "new leaders", waitLimit, func(ctx context.Context) error {
		now, n, err := leaders(ctx, survivor)
		if err != nil {
			return err
		}
		if n < total || now[leader.Name()] > 0 {
			return fmt.Errorf("%d stage queues are led by %v", total, now)
		}
		w.logf("the leaders are now %v", now)
		return nil
	})
	if err != nil {
		return err
	}
	return leader.Restart(ctx)
}
