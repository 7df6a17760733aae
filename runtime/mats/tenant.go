package mats

import (
	"context"

	"github.com/matsgen/matsgen/runtime/internal/outage"
	"github.com/matsgen/matsgen/runtime/internal/tenancy"
)

// joinSystem refuses a node that would send another system's rows to the wrong broker.
func (n *Node) joinSystem(ctx context.Context) error {
	if n.store == nil {
		return nil
	}
	tenant := &tenancy.Tenant{Store: n.store, Broker: n.conn, Prefix: n.prefix, Trouble: n.tenancy}
	if err := n.retryStore(ctx, tenant.Join); err != nil {
		return err
	}
	n.initiations.Go(func() {
		tenant.Watch(n.serving)
		ctx, cancel := context.WithTimeout(n.alive, farewell)
		defer cancel()
		tenant.Leave(ctx)
	})
	return nil
}

// retryStore repeats a use of the database for as long as it meets an outage.
func (n *Node) retryStore(ctx context.Context, use func(context.Context) error) error {
	return outage.Retry(ctx, func() error {
		err := use(ctx)
		if err != nil && !isOutage(err) {
			return outage.Permanent(err)
		}
		return n.database.Report(err)
	})
}
