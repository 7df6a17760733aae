// Reminders chases an invoice in a timed loop, and then hands it to another
// endpoint. It shows the ways to move on without making a call.
package main

import (
	"context"
	"fmt"
	"time"

	"github.com/matsgen/matsgen/examples/internal/demo"
	"github.com/matsgen/matsgen/runtime/mats"
)

//go:generate go tool matsgen

//mats:request Invoice.chase
//mats:request Debt.collect
type Invoice struct{ ID string }

// A Trail lists the stages that a flow went through.
//
//mats:reply Invoice.chase
//mats:reply Debt.collect
type Trail struct{ Stages []string }

//mats:state Invoice.chase
//mats:stage Remind takes Invoice
//mats:goto Collect Debt.collect
type chaseState struct{ Sent int }

// pause would be a week in earnest.
const pause = 20 * time.Millisecond

type chase struct{}

func (chase) Start(_ context.Context, f *ChaseFlow, invoice Invoice) (mats.Outcome, error) {
	return f.Remind(invoice, mats.Direct())
}

func (chase) OnRemind(ctx context.Context, f *ChaseFlow, invoice Invoice) (mats.Outcome, error) {
	if f.State.Sent == 2 {
		return f.Collect(invoice)
	}
	f.State.Sent++
	if _, err := f.Tx().ExecContext(ctx, `INSERT INTO reminders VALUES ($1, $2)`, invoice.ID, f.State.Sent); err != nil {
		return mats.Outcome{}, err
	}
	return f.Remind(invoice, mats.After(pause))
}

func collect(_ context.Context, s *mats.Stage, _ Invoice) (Trail, error) {
	return Trail{Stages: append(s.Info().Path, s.Info().Stage)}, nil
}

func run(ctx context.Context, sys *demo.System) error {
	node := sys.Node("billing", `CREATE TABLE reminders (invoice TEXT, number INTEGER)`)
	HostChase(node, chase{})
	HostCollect(node, collect)
	if err := node.Start(ctx); err != nil {
		return err
	}

	trail, err := NewInvoiceClient(node).Chase.Call(ctx, Invoice{ID: "A"})
	if err != nil {
		return err
	}
	fmt.Println("A:", trail.Stages)

	// This one has had its first reminder on paper.
	trail, err = ChaseWithState(node, chaseState{Sent: 1}).Call(ctx, Invoice{ID: "B"})
	if err != nil {
		return err
	}
	fmt.Println("B:", trail.Stages)

	sent, err := sys.Lines(ctx, "billing", `SELECT invoice || number FROM reminders ORDER BY rowid`)
	fmt.Println("reminders:", sent)
	return err
}

func main() { demo.Run(run) }
