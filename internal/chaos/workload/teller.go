package workload

import (
	"context"

	"github.com/matsgen/matsgen/runtime/mats"
)

// Note is a bare ticket. At Teller.note it tells of the end of a transfer whose
// reply nobody awaits.
//
//mats:request Teller.note
//mats:request Clearing.hold
type Note struct {
	Flow   string `json:"flow"`
	Ticket string `json:"ticket"`
}

//mats:state Teller.done receives Bank.transfer
type doneState struct {
	Flow  string `json:"flow"`
	Cents int64  `json:"cents"`
}

type done struct{}

func hostTeller(node *mats.Node, with Settings) {
	options := append([]mats.HostOption{with.Batch}, with.Options...)
	HostDone(node, done{}, options...)
	HostAnswer(node, answer{}, with.Batch)
	HostNote(node, func(ctx context.Context, s *mats.Stage, n Note) error {
		return finish(ctx, s, take(n.Flow, n.Ticket))
	}, options...)
}

func (done) OnReply(ctx context.Context, f *DoneFlow, r Receipt) (mats.Outcome, error) {
	return end(ctx, f, take(f.State.Flow, r.Ticket))
}

func (done) OnFailed(ctx context.Context, f *DoneFlow, failure *mats.Failure) (mats.Outcome, error) {
	e := take(f.State.Flow, failure.Message)
	e.outcome, e.cents = "refund", f.State.Cents
	return end(ctx, f, e)
}

func end(ctx context.Context, f *DoneFlow, e *entry) (mats.Outcome, error) {
	if err := finish(ctx, f.Stage, e); err != nil {
		return mats.Outcome{}, err
	}
	return f.End()
}

// finish records a flow's last entry, and makes room for another flow.
func finish(ctx context.Context, s *mats.Stage, e *entry) error {
	if _, err := s.Tx().ExecContext(ctx, `DELETE FROM pending WHERE flow = $1`, e.flow); err != nil {
		return err
	}
	return e.record(ctx, s)
}
