package main

import (
	"context"

	"github.com/matsgen/matsgen/runtime/mats"
)

// prices are in cents a month.
var prices = map[string]int{"basic": 500, "pro": 1500, "team": 4000}

// A Choice is the plan that a customer is to be charged for from the next payment on.
//
//mats:request Billing.changePlan key=Customer
type Choice struct{ Customer, Plan string }

func changePlan(ctx context.Context, s *mats.Stage, c Choice) error {
	return savePlan(ctx, s.Tx(), c)
}

func savePlan(ctx context.Context, tx mats.Tx, c Choice) error {
	_, err := tx.ExecContext(ctx, `INSERT INTO plans VALUES ($1, $2) ON CONFLICT (customer) DO UPDATE SET plan = $2`, c.Customer, c.Plan)
	return err
}

func planOf(ctx context.Context, tx mats.Tx, customer string) (plan string, err error) {
	err = tx.GetContext(ctx, &plan, `SELECT plan FROM plans WHERE customer = $1`, customer)
	return plan, err
}
