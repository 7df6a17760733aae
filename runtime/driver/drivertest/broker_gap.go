package drivertest

import (
	"testing"

	"github.com/matsgen/matsgen/runtime/driver"
)

// No call of a Conn causes a gap, so each driver tests its own causes.
func (brokerSuite) NoGapWhileAllIsWell(t *testing.T, c *BrokerClient) {
	gap := make(chan struct{}, 1)
	deliveries, _ := c.ListenTo(driver.Source{Queue: brokerReplies, Prefetch: 4, Topic: brokerNews.Name, Gap: gap})
	c.Send(brokerNews, brokerIDs(20)...) // more than the prefetch
	for _, id := range brokerIDs(20) {
		c.Expect(deliveries, id).Ack()
	}
	if len(gap) > 0 {
		t.Error("the source was told of a gap")
	}
}
