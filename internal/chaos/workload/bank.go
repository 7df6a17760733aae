package workload

import (
	"context"

	"github.com/matsgen/matsgen/runtime/mats"
)

// Payment is money on its way.
//
//mats:request Bank.transfer
//mats:request Bank.split
//mats:request Bank.credit
//mats:request Clearing.clear
type Payment struct {
	Flow   string `json:"flow"`
	Ticket string `json:"ticket"`
	Cents  int64  `json:"cents"`
	// Await says that Teller.done gets the answer. Only such a flow may fail,
	// since any other failure is a dead letter.
	Await bool `json:"await"`
}

// Receipt says that the money has arrived.
//
//mats:reply Bank.transfer
//mats:reply Bank.split
//mats:reply Bank.credit
//mats:reply Clearing.clear
type Receipt struct {
	Ticket string `json:"ticket"`
}

//mats:state Bank.transfer
//mats:stage Clear calls Clearing.clear
type transferState struct {
	Flow  string `json:"flow"`
	Await bool   `json:"await"`
}

type transfer struct{ teller *TellerClient }

func hostBank(node *mats.Node, with Settings) {
	hostSplit(node, with.Batch)
	hostKeyed(node, with.Batch)
	options := append([]mats.HostOption{with.Batch}, with.Options...)
	HostTransfer(node, transfer{NewTellerClient(node)}, options...)
	HostCredit(node, credit, options...)
}

func (transfer) Start(ctx context.Context, f *TransferFlow, p Payment) (mats.Outcome, error) {
	f.State = transferState{Flow: p.Flow, Await: p.Await}
	e := take(p.Flow, p.Ticket)
	e.cents, p.Ticket = -p.Cents, e.give()
	return then(ctx, f.Stage, e, f.Clear, p)
}

func (t transfer) OnClear(ctx context.Context, f *TransferFlow, r Receipt) (mats.Outcome, error) {
	e := take(f.State.Flow, r.Ticket)
	r.Ticket = e.give()
	if !f.State.Await {
		// Nobody gets the reply, so the ticket goes in a flow of its own.
		if err := t.teller.Note.Send(ctx, Note{Flow: e.flow, Ticket: r.Ticket}); err != nil {
			return mats.Outcome{}, err
		}
	}
	return then(ctx, f.Stage, e, f.Reply, r)
}

func credit(ctx context.Context, s *mats.Stage, p Payment) (Receipt, error) {
	e := take(p.Flow, p.Ticket)
	e.cents = p.Cents
	r := Receipt{Ticket: e.give()}
	err := e.record(ctx, s)
	if err == nil && p.Await && oneIn(8) {
		err = decline(p.Ticket) // rolls the entry back, so that ticket is still good
	}
	return r, err
}
