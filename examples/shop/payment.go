package main

import (
	"context"
	"time"

	"github.com/matsgen/matsgen/runtime/mats"
)

//mats:request Payment.charge
type Bill struct {
	Order, Card string
	Cents       int
}

func (sh shop) charge(ctx context.Context, s *mats.Stage, b Bill) (Receipt, error) {
	time.Sleep(sh.delay)
	if b.Card == "declined" {
		return Receipt{}, &mats.Failure{Code: "declined", Message: "The card was declined, and nothing was charged."}
	}
	if _, err := s.Tx().ExecContext(ctx, `INSERT INTO payments VALUES ($1, $2)`, b.Order, b.Cents); err != nil {
		return Receipt{}, err
	}
	return Receipt{Order: b.Order, Cents: b.Cents}, sh.record(ctx, s.Tx(), b.Order, "paid")
}
