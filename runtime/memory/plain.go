package memory

import (
	"fmt"

	"github.com/matsgen/matsgen/runtime/driver"
)

// SubscribePlain has a queue get a topic's events as plain JSON, as a client in another language
// would with a server. The queue must exist, and is named with its own prefix.
func (b *Broker) SubscribePlain(prefix, topic, queue string) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.queues[queue] == nil {
		return fmt.Errorf("memory broker: there is no queue %s", queue)
	}
	subscribe(b.clients, prefix+topic, b.queues[queue])
	return nil
}

// routePlain passes on only the headers that a server would.
func (c *conn) routePlain(m driver.Message) error {
	name, p := c.prefix+m.To.Name, m.Plain()
	var targets []*queue
	add := func(queues map[*queue]bool) {
		for q := range queues {
			targets = append(targets, q)
		}
	}
	switch m.To.Kind {
	case driver.PlainReply:
		if q := c.queues[p.ReplyTo]; q != nil {
			targets = append(targets, q)
		}
		p.To, p.ReplyTo = "", ""
	case driver.PlainEvent:
		add(c.clients[name])
		p.To, p.ReplyTo = "", ""
	default:
		add(c.inputs[name])
		isTopic := c.topics[name] != nil && c.inputs[name] != nil
		if isTopic || len(targets) == 0 {
			add(c.clients[name])
		}
		if !isTopic && len(c.inputs[name]) == 0 {
			unrouted, err := c.find(driver.Unrouted, true)
			if err != nil {
				return err
			}
			targets = append(targets, unrouted)
		}
		p.To, p.Failure = m.To.Name, false
	}
	m.Headers = p.Headers()
	for _, q := range targets {
		q.add(m)
	}
	return nil
}
