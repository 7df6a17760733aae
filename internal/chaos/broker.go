package main

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/matsgen/matsgen/internal/testserver"
)

// broker looks at RabbitMQ past the proxies and the runtime.
type broker struct{ nodes testserver.RabbitCluster }

type queue struct {
	Name string
	// Messages includes those being handled or moved, but is up to 5 seconds old.
	Messages int
	Leader   string
}

func (q queue) isStage() bool { return !strings.Contains(q.Name, "~") }

// holdsCommands relies on the workload having no listeners of its own.
func (q queue) holdsCommands() bool { return strings.Contains(q.Name, "~listens.") }

func (q queue) isDead() bool {
	return strings.HasSuffix(q.Name, "~dead") || strings.HasSuffix(q.Name, "~orphan")
}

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

func (b broker) withChannel(use func(*amqp.Channel) error) error {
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

// ready is the current number of messages that wait in a queue.
func ready(channel *amqp.Channel, name string) (int, error) {
	q, err := channel.QueueDeclarePassive(name, true, false, false, false, nil)
	return q.Messages, err
}

// count returns the queues with messages on their way, and how many are at rest
// as dead letters or orphans.
func (b broker) count(ctx context.Context) (live map[string]int, dead int, err error) {
	live = map[string]int{}
	queues, err := listQueues(ctx, b.nodes[0], "messages")
	if err != nil {
		return nil, 0, err
	}
	err = b.withChannel(func(channel *amqp.Channel) error {
		for _, q := range queues {
			if q.holdsCommands() {
				continue // asking would also keep a killed replica's queue from expiring
			}
			n, err := ready(channel, q.Name)
			if err != nil {
				return err
			}
			if n = max(n, q.Messages); q.isDead() {
				dead += n
			} else if n > 0 {
				live[q.Name] = n
			}
		}
		return nil
	})
	return live, dead, err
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
