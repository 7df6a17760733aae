package mats

import (
	"fmt"
	"sync"
)

// tenants are the running nodes of this process that have a database. Rows there go
// by prefix alone, since a broker's name may change while a timer waits.
var tenants = struct {
	sync.Mutex
	nodes map[*Node]bool
}{nodes: map[*Node]bool{}}

// moveIn refuses a node that would send another's rows to the wrong broker.
func (n *Node) moveIn() error {
	if n.store == nil {
		return nil
	}
	tenants.Lock()
	defer tenants.Unlock()
	for other := range tenants.nodes {
		if other.store.DB().DB == n.store.DB().DB && other.prefix == n.prefix && other.conn.Identity() != n.conn.Identity() {
			return fmt.Errorf("the node %s has the same database and the same prefix %q, but uses %s, not %s; "+
				"they would take each other's timers, so give one its own Config.Prefix", other.app, n.prefix, other.conn.Identity(), n.conn.Identity())
		}
	}
	tenants.nodes[n] = true
	return nil
}

func (n *Node) moveOut() {
	tenants.Lock()
	defer tenants.Unlock()
	delete(tenants.nodes, n)
}
