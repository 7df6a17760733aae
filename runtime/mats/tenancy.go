package mats

import (
	"context"
	"fmt"
	"reflect"
	"slices"
	"sync"

	"github.com/matsgen/matsgen/runtime/driver"
	"github.com/matsgen/matsgen/runtime/internal/mailbox"
	"github.com/matsgen/matsgen/runtime/internal/relay"
)

// tenants are the running nodes of this process that have a database. Rows there go
// by prefix alone, since a broker has no name that lasts as long as a timer can.
var tenants struct {
	sync.Mutex
	nodes []*Node
}

// moveIn refuses a node that would send another's rows to the wrong broker.
func (n *Node) moveIn(ctx context.Context) error {
	if n.store == nil {
		return nil
	}
	tenants.Lock()
	var other *Node
	if i := slices.IndexFunc(tenants.nodes, func(o *Node) bool { return o.store.DB().DB == n.store.DB().DB && o.prefix == n.prefix }); i >= 0 {
		other = tenants.nodes[i]
	}
	tenants.nodes = append(tenants.nodes, n)
	tenants.Unlock()
	if other != nil && !sameValue(n.broker, other.broker) && n.isApartFrom(ctx, other) {
		return fmt.Errorf("the node %s has the same database and the same prefix %q on another broker; "+
			"they would take each other's timers, so give one its own Config.Prefix", other.app, n.prefix)
	}
	return nil
}

func sameValue(a, b driver.Broker) bool { return reflect.ValueOf(a).Comparable() && a == b }

func (n *Node) moveOut() {
	tenants.Lock()
	defer tenants.Unlock()
	tenants.nodes = slices.DeleteFunc(tenants.nodes, func(o *Node) bool { return o == n })
}

// isApartFrom reports whether another node's broker is shown not to be this one's: it
// confirms a message for this node, yet a later one of this node's own comes first.
func (n *Node) isApartFrom(ctx context.Context, other *Node) bool {
	ctx, cancel := context.WithTimeout(ctx, relay.StoreTimeout)
	var receiving sync.WaitGroup
	defer receiving.Wait()
	defer cancel()
	box, arrivals := mailbox.New(n.conn, n.app+"~replies.", ""), make(chan string, 1)
	receiving.Go(func() {
		box.Run(ctx, func(body []byte) {
			select {
			case arrivals <- string(body):
			default:
			}
		})
	})
	address, err := box.Address(ctx)
	for _, sender := range []*Node{other, n} {
		if err == nil {
			err = relay.Publish(ctx, sender.conn, driver.Message{To: driver.Queue{Name: address.Queue, Kind: driver.Private}, Body: []byte(sender.replica)})
		}
	}
	if err != nil {
		return false
	}
	select {
	case first := <-arrivals:
		return first == n.replica
	case <-ctx.Done():
		return false
	}
}
