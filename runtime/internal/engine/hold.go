package engine

import (
	"context"
	"time"

	"github.com/google/uuid"

	"github.com/matsgen/matsgen/runtime/driver"
	"github.com/matsgen/matsgen/runtime/internal/flow"
)

// takeOrHold returns the flow that a resume continues. If the resume is to be held, it returns
// the timer to send instead.
func (n *Node) takeOrHold(ctx context.Context, tx driver.Querier, s *Send, await uuid.UUID, key string) (*flow.Envelope, []flow.Outgoing, error) {
	table := n.connection.Load().waits
	if s.encoded = nil; s.Hold == 0 {
		parked, err := table.Take(ctx, tx, await)
		return parked, nil, err
	}
	timer := flow.HoldResume(s.Initiation, await, s.Hold, n.now())
	if parked, err := table.TakeOrReserve(ctx, tx, await, time.UnixMilli(timer.Due)); parked != nil || err != nil {
		return parked, nil, err
	}
	s.encoded = func() error { return table.Hold(ctx, tx, timer, key) }
	return nil, []flow.Outgoing{timer}, nil
}

// reportUnclaimed tells of a held resume that no flow has come for.
func (n *Node) reportUnclaimed(resume *flow.Envelope, key string) {
	n.config.Logger.Warn("held resume dropped: no flow awaited its key in time", append(logAttrs(resume), "key", key, "from", resume.From)...)
	n.counts.unclaimed.Add(1)
}
