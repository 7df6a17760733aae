package main

import (
	"context"
	"errors"
	"time"

	"github.com/matsgen/matsgen/runtime/mats"
)

// A Receipt says when the next payment is due.
//
//mats:reply Billing.collect
type Receipt struct{ PaidUntil time.Time }

//mats:request Provider.charge
type Bill struct {
	Customer string
	Cents    int
}

// A Charge has been accepted by the provider, whose webhook tells how it went.
//
//mats:reply Provider.charge
type Charge struct{ ID string }

// A Payment is the body of the provider's webhook.
type Payment struct {
	Charge string `json:"charge"`
	Paid   bool   `json:"paid"`
}

// The await has no timeout, since a charge whose result is unknown must not be made again.
//
//mats:state Billing.collect
//mats:stage Charge calls Provider.charge
//mats:stage Payment awaits Payment
type collectState struct{ Bill Bill }

// collect takes a month's payment, if one is due. Cancelling a subscription does not cancel what
// it has called, so money that is already on its way is still booked.
type collect struct{ now func() time.Time }

func (c collect) Start(ctx context.Context, f *CollectFlow, a Account) (mats.Outcome, error) {
	var until int64
	if err := f.Tx().GetContext(ctx, &until, `SELECT coalesce(max(paid_until), 0) FROM charges WHERE customer = $1`, a.Customer); err != nil {
		return mats.Outcome{}, err
	}
	if paidUntil := time.Unix(until, 0); paidUntil.After(c.now()) { // The customer has rejoined within a paid month.
		return f.Reply(Receipt{PaidUntil: paidUntil})
	}
	plan, err := planOf(ctx, f.Tx(), a.Customer)
	if err != nil {
		return mats.Outcome{}, err
	}
	f.State.Bill = Bill{Customer: a.Customer, Cents: prices[plan]}
	return f.Charge(f.State.Bill)
}

func (collect) OnCharge(_ context.Context, f *CollectFlow, c Charge) (mats.Outcome, error) {
	return f.Payment(c.ID)
}

func (c collect) OnPayment(ctx context.Context, f *CollectFlow, p Payment) (mats.Outcome, error) {
	if !p.Paid {
		return f.Fail(&mats.Failure{Code: "declined", Message: "the card was declined"})
	}
	bill, until := f.State.Bill, c.now().Add(month)
	if _, err := f.Tx().ExecContext(ctx, `INSERT INTO charges VALUES ($1, $2, $3, $4)`, p.Charge, bill.Customer, bill.Cents, until.Unix()); err != nil {
		return mats.Outcome{}, err
	}
	return f.Reply(Receipt{PaidUntil: until})
}

// charge has an endpoint to itself, so that the provider's rate limit slows nothing else.
func (s *service) charge(ctx context.Context, stage *mats.Stage, b Bill) (Charge, error) {
	id, err := s.provider.charge(ctx, stage.IdempotencyKey(), b)
	if limited, ok := errors.AsType[*tooManyRequests](err); ok { // Others may use the same account.
		return Charge{}, mats.RetryAfter(limited.retryAfter, err)
	}
	return Charge{ID: id}, err
}
