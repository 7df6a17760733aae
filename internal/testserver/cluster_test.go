package testserver

import (
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"
)

func TestClusterOutlivesItsFirstNode(t *testing.T) {
	t.Parallel()
	c, err := StartRabbitCluster(t.Context(), 3)
	Require(t, err)
	defer c.Close()
	_, err = channel(t, c[0]).QueueDeclare("kept", true, false, false, false, amqp.Table{"x-queue-type": "quorum"})
	check(t, err)
	shows := func(column string, node *RabbitServer) bool {
		out, err := c[1].Ctl(t.Context(), "list_queues", column)
		return err == nil && strings.Contains(out, node.Name())
	}
	Eventually(t, "the first node leads", func() bool { return shows("leader", c[0]) })

	check(t, c[0].Kill())
	Eventually(t, "another node leads", func() bool { return shows("leader", c[1]) || shows("leader", c[2]) })
	check(t, c[0].Restart(t.Context()))
	Eventually(t, "the first node is back", func() bool { return shows("online", c[0]) })
}
