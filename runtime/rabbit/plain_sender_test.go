package rabbit

import (
	"strconv"
	"testing"

	"github.com/matsgen/matsgen/internal/testserver"
	"github.com/matsgen/matsgen/runtime/driver"
	"github.com/matsgen/matsgen/runtime/driver/drivertest"
)

func TestPlainRepliesLeaveNoSenderBehind(t *testing.T) {
	t.Parallel()
	c := drivertest.ConnectBroker(t, New(testserver.Rabbit(t).URL()))
	c.Send(driver.Queue{Name: "earlier", Kind: driver.Private}, "m")
	var results []<-chan error
	for i := range 50 { // More would have to take turns for the channels.
		name := "gone" + strconv.Itoa(i)
		results = append(results, c.Post(driver.Message{To: driver.Queue{Name: name, Kind: driver.PlainReply}, Headers: driver.Plain{ReplyTo: name}.Headers()}))
	}
	for _, result := range results {
		if err := drivertest.Await(t, result); err != nil {
			t.Fatal(err)
		}
	}
	p := c.Conn.(*conn).publisher
	testserver.Eventually(t, "only the earlier sender to be left", func() bool {
		p.mu.Lock()
		defer p.mu.Unlock()
		return len(p.senders) == 1 && p.senders[route{to: driver.Queue{Name: "earlier", Kind: driver.Private}, confirmed: true}] != nil
	})
}
