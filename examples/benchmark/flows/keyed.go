package flows

import (
	"context"

	"github.com/matsgen/matsgen/runtime/mats"
)

//mats:state Probe.park
//mats:stage Woken awaits Order
type parkState struct{}

type parker struct{ work Work }

// HostParker hosts Probe.park. An order without an id keeps its key until it is cancelled.
// Any other does the work, and ends.
func HostParker(node *mats.Node, work Work) { HostPark(node, parker{work}) }

func (p parker) Start(ctx context.Context, f *ParkFlow, o Order) (mats.Outcome, error) {
	if o.ID == 0 {
		return f.Woken(o.Customer)
	}
	return p.OnWoken(ctx, f, o)
}

func (p parker) OnWoken(ctx context.Context, f *ParkFlow, o Order) (mats.Outcome, error) {
	if err := p.work(ctx, f.Stage, 0, o); err != nil {
		return mats.Outcome{}, err
	}
	return f.End()
}
