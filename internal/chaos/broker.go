package main

import (
	"context"
	"fmt"
	"strings"

	"github.com/matsgen/matsgen/runtime/driver"
)

// A broker is all that differs between RabbitMQ and NATS: a run's private servers,
// and the way to them. It looks at them past the proxies and the runtime.
type broker interface {
	// These three work before start.
	name() string
	driver(urls []string) driver.Administrable
	faults() []kind

	start(ctx context.Context) error
	urls() []string
	// depths counts the messages of each queue, by its name without the prefix. That
	// includes those being handled or delayed, and may leave out queues of commands.
	depths(ctx context.Context) (map[string]int, error)
	close()
}

// newBroker returns a broker that has yet to start.
func newBroker(name string, members int) (broker, error) {
	for _, b := range []broker{&rabbitBroker{size: members}, &natsBroker{size: members}} {
		if b.name() == name {
			return b, nil
		}
	}
	return nil, fmt.Errorf("no broker is called %q; there are rabbitmq and nats", name)
}

// queuePrefix is the runtime's default.
const queuePrefix = "mats."

// holdsCommands relies on the workload having no listeners of its own.
func holdsCommands(queue string) bool { return strings.Contains(queue, "~listens.") }

func isDead(queue string) bool {
	return strings.HasSuffix(queue, "~dead") || strings.HasSuffix(queue, "~orphan")
}

// countMessages returns the queues with messages on their way, and how many are at
// rest as dead letters or orphans.
func countMessages(ctx context.Context, b broker) (live map[string]int, dead int, err error) {
	depths, err := b.depths(ctx)
	if err != nil {
		return nil, 0, fmt.Errorf("count the messages: %w", err)
	}
	live = map[string]int{}
	for queue, n := range depths {
		if isDead(queue) {
			dead += n
		} else if n > 0 && !holdsCommands(queue) {
			live[queue] = n
		}
	}
	return live, dead, nil
}

// inspect returns the driver's view of the queues.
func inspect(b broker) (driver.Admin, error) {
	return b.driver(b.urls()).Admin(driver.Client{Name: "chaos", Prefix: queuePrefix, Logger: quiet}, "")
}
