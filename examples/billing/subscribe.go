package main

import (
	"context"
	"time"

	"github.com/matsgen/matsgen/runtime/mats"
)

//go:generate go tool matsgen

const (
	day   = 24 * time.Hour
	month = 30 * day
)

// dunning is how long to wait after each declined payment. One more ends the subscription.
var dunning = []time.Duration{1 * day, 3 * day, 7 * day}

// An Account names a customer, who has one subscription at most, and makes one payment at a time.
//
//mats:request Billing.subscribe key=Customer unique
//mats:request Billing.collect key=Customer
type Account struct{ Customer string }

//mats:state Billing.subscribe
//mats:stage Collect calls Billing.collect catch
//mats:stage Renew takes Account
//mats:stage Retry takes Account
type subscribeState struct {
	Account  Account
	Declines int
}

// subscribe is the subscription itself: a customer is subscribed while this flow is live.
type subscribe struct{ now func() time.Time }

func (subscribe) Start(_ context.Context, f *SubscribeFlow, a Account) (mats.Outcome, error) {
	f.State.Account = a
	return f.Collect(a)
}

func (s subscribe) OnCollect(_ context.Context, f *SubscribeFlow, r Receipt) (mats.Outcome, error) {
	f.State.Declines = 0
	return f.Renew(f.State.Account, mats.After(r.PaidUntil.Sub(s.now())))
}

func (subscribe) OnCollectFailed(_ context.Context, f *SubscribeFlow, failure *mats.Failure) (mats.Outcome, error) {
	if f.State.Declines >= len(dunning) {
		f.Logger().Info("subscription ended unpaid", "customer", f.State.Account.Customer, "cause", failure)
		return f.End()
	}
	pause := dunning[f.State.Declines]
	f.State.Declines++
	return f.Retry(f.State.Account, mats.After(pause))
}

func (subscribe) OnRenew(_ context.Context, f *SubscribeFlow, a Account) (mats.Outcome, error) {
	return f.Collect(a)
}

// OnRetry is a stage of its own so that the flow's status tells dunning from renewal.
func (subscribe) OnRetry(_ context.Context, f *SubscribeFlow, a Account) (mats.Outcome, error) {
	return f.Collect(a)
}
