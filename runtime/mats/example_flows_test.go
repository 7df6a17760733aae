package mats_test

import (
	"context"
	"fmt"
	"time"

	"github.com/matsgen/matsgen/examples/orders/paymentapi"
	"github.com/matsgen/matsgen/runtime/mats"
)

func ExampleAttach() {
	ctx := context.Background()
	node, _, cleanUp := exampleNode()
	defer cleanUp()

	paymentapi.HostCharge(node, func(_ context.Context, s *mats.Stage, r paymentapi.ChargeRequest) (paymentapi.Charge, error) {
		invoice, err := s.Attachment("invoice")
		if err != nil {
			return paymentapi.Charge{}, err
		}
		return paymentapi.Charge{Cents: r.Cents}, s.Attach("receipt", append(invoice, ", paid"...))
	})
	if err := node.Start(ctx); err != nil {
		fmt.Println(err)
		return
	}
	payments, request := paymentapi.NewPaymentClient(node), paymentapi.ChargeRequest{Cents: 950}

	var attached map[string][]byte
	_, err := payments.Charge.Call(ctx, request, mats.Attach("invoice", "one teapot"), mats.ReplyAttachments(&attached))
	fmt.Println(string(attached["receipt"]), err)
	// Output: one teapot, paid <nil>
}

func ExampleProperty() {
	ctx := context.Background()
	node, _, cleanUp := exampleNode()
	defer cleanUp()

	const Tenant = mats.Property[string]("tenant")

	paymentapi.HostCharge(node, func(_ context.Context, s *mats.Stage, _ paymentapi.ChargeRequest) (paymentapi.Charge, error) {
		tenant, set, err := Tenant.Get(s)
		fmt.Println(tenant, set)
		return paymentapi.Charge{}, err
	})
	if err := node.Start(ctx); err != nil {
		fmt.Println(err)
		return
	}
	_, err := paymentapi.NewPaymentClient(node).Charge.Call(ctx, paymentapi.ChargeRequest{}, Tenant.With("north"))
	fmt.Println(err)
	// Output:
	// north true
	// <nil>
}

func ExampleAfter() {
	ctx := context.Background()
	node, _, cleanUp := exampleNode()
	defer cleanUp()
	payments, charged := startPayments(node)

	began := time.Now().Truncate(time.Millisecond) // the unit of timers
	err := payments.Charge.Send(ctx, paymentapi.ChargeRequest{OrderID: "cart-3"}, mats.After(50*time.Millisecond))
	fmt.Println(err, <-charged, time.Since(began) >= 50*time.Millisecond)
	// Output: <nil> charged for cart-3 true
}

func ExampleSchedule() {
	node, _, cleanUp := exampleNode()
	defer cleanUp()

	mats.Schedule(node, "Shop.sweep", "0 4 * * *", "UTC", func(ctx context.Context, s *mats.Stage, _ time.Time) error {
		_, err := s.Tx().ExecContext(ctx, `DELETE FROM carts`)
		return err
	})
	fmt.Println(node.Start(context.Background())) // reports a bad expression or zone
	// Output: <nil>
}
