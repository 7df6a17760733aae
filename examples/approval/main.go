// Approval parks an expense claim until a person decides on it. The flow is a row
// in the database meanwhile, so it outlives the replica that parked it.
package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/matsgen/matsgen/examples/internal/demo"
	"github.com/matsgen/matsgen/runtime/mats"
)

//go:generate go tool matsgen

//mats:request Expense.claim
type Claim struct {
	ID    string
	Cents int
}

// A Decision is what the approver enters.
type Decision struct{ Approved bool }

//mats:state Expense.claim
//mats:stage Decision awaits Decision timeout=14d catch
type claimState struct{ ID string }

type claim struct{ news demo.News }

func (c claim) Start(ctx context.Context, f *ClaimFlow, r Claim) (mats.Outcome, error) {
	f.State.ID = r.ID
	// The row and the wait commit together, so whoever sees one can resume the other.
	if _, err := f.Tx().ExecContext(ctx, `INSERT INTO claims VALUES ($1, $2, 'pending')`, r.ID, r.Cents); err != nil {
		return mats.Outcome{}, err
	}
	c.news.Tell(f.Stage, r.ID+" is pending")
	return f.Decision(r.ID)
}

func (c claim) OnDecision(ctx context.Context, f *ClaimFlow, d Decision) (mats.Outcome, error) {
	if d.Approved {
		return c.settle(ctx, f, "approved")
	}
	return c.settle(ctx, f, "rejected")
}

func (c claim) OnDecisionFailed(ctx context.Context, f *ClaimFlow, _ *mats.Failure) (mats.Outcome, error) {
	return c.settle(ctx, f, "expired")
}

func (c claim) settle(ctx context.Context, f *ClaimFlow, status string) (mats.Outcome, error) {
	if _, err := f.Tx().ExecContext(ctx, `UPDATE claims SET status = $1 WHERE id = $2`, status, f.State.ID); err != nil {
		return mats.Outcome{}, err
	}
	c.news.Tell(f.Stage, f.State.ID+" is "+status)
	return f.End()
}

// decide is what the approver's button would call.
func decide(ctx context.Context, node *mats.Node, id string, approved bool) error {
	err := ResumeClaimDecision(ctx, node, id, Decision{Approved: approved})
	if errors.Is(err, mats.ErrNotWaiting) {
		fmt.Println(id, "needs no decision")
		return nil
	}
	return err
}

func run(ctx context.Context, sys *demo.System) error {
	news := make(demo.News, 1)
	first := sys.Node("expenses", `CREATE TABLE claims (id TEXT PRIMARY KEY, cents INTEGER, status TEXT)`)
	HostClaim(first, claim{news})
	if err := first.Start(ctx); err != nil {
		return err
	}
	if err := NewExpenseClient(first).Claim.Send(ctx, Claim{ID: "taxi-17", Cents: 4200}); err != nil {
		return err
	}
	fmt.Println(news.Next(ctx))

	second := sys.Node("expenses")
	HostClaim(second, claim{news})
	if err := errors.Join(first.Stop(ctx), second.Start(ctx)); err != nil {
		return err
	}
	fmt.Println("the service has restarted")

	if err := decide(ctx, second, "taxi-17", true); err != nil {
		return err
	}
	fmt.Println(news.Next(ctx))
	return decide(ctx, second, "taxi-17", false) // the first decision stands
}

func main() { demo.Run(run) }
