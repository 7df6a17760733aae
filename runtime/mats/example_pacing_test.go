package mats_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"time"

	"github.com/matsgen/matsgen/examples/orders/paymentapi"
	"github.com/matsgen/matsgen/runtime/mats"
)

// A busyError is a provider's request to come back later.
type busyError struct{ Wait time.Duration }

func (busyError) Error() string { return "too many requests" }

// A provider is busy at its first call.
type provider struct{ called bool }

func (p *provider) Charge(context.Context, string, paymentapi.ChargeRequest) (paymentapi.Charge, error) {
	if !p.called {
		p.called = true
		return paymentapi.Charge{}, busyError{200 * time.Millisecond}
	}
	return paymentapi.Charge{}, nil
}

func ExampleRetryAfter() {
	node, _, cleanUp := exampleNode()
	defer cleanUp()
	var provider provider

	charge := func(ctx context.Context, s *mats.Stage, request paymentapi.ChargeRequest) (paymentapi.Charge, error) {
		fmt.Println("attempt", s.Info().Attempt)
		charge, err := provider.Charge(ctx, s.IdempotencyKey(), request)
		if busy, ok := errors.AsType[busyError](err); ok {
			return charge, mats.RetryAfter(busy.Wait, err)
		}
		return charge, err
	}
	paymentapi.HostCharge(node, charge, mats.RateLimit(5, time.Second))

	if err := node.Start(context.Background()); err != nil {
		log.Panic(err)
	}
	_, err := paymentapi.NewPaymentClient(node).Charge.Call(context.Background(), paymentapi.ChargeRequest{})
	fmt.Println(err)
	// Output:
	// attempt 1
	// attempt 1
	// <nil>
}
