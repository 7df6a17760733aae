package mats_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"

	"github.com/matsgen/matsgen/examples/orders/payment"
	"github.com/matsgen/matsgen/examples/orders/paymentapi"
	"github.com/matsgen/matsgen/runtime/mats"
	"github.com/matsgen/matsgen/runtime/memory"
	"github.com/matsgen/matsgen/runtime/postgres"
	"github.com/matsgen/matsgen/runtime/rabbit"
	"github.com/matsgen/matsgen/runtime/sqlite"
)

// exampleNode returns a node that needs no server, with two empty tables.
func exampleNode() (node *mats.Node, store *sqlite.Store, cleanUp func()) {
	dir := must(os.MkdirTemp("", "example"))
	store = must(sqlite.Open(filepath.Join(dir, "shop.db")))
	store.DB().MustExec(`CREATE TABLE charges (cents INTEGER); CREATE TABLE carts (id TEXT)`)
	node = must(mats.New(mats.Config{App: "shop", Broker: memory.New(), Store: store}))
	return node, store, func() {
		if err := errors.Join(node.Stop(context.Background()), store.Close(), os.RemoveAll(dir)); err != nil {
			log.Fatal(err)
		}
	}
}

// HostCharge and NewPaymentClient are generated from the directives in package
// paymentapi.
func Example() {
	ctx := context.Background()
	node, _, cleanUp := exampleNode()
	defer cleanUp()

	paymentapi.HostCharge(node, func(ctx context.Context, s *mats.Stage, r paymentapi.ChargeRequest) (paymentapi.Charge, error) {
		if r.Cents > 10_000 {
			return paymentapi.Charge{}, &mats.Failure{Code: "declined", Message: "over the limit"}
		}
		_, err := s.Tx().ExecContext(ctx, `INSERT INTO charges VALUES ($1)`, r.Cents)
		return paymentapi.Charge{Cents: r.Cents}, err
	})
	if err := node.Start(ctx); err != nil {
		fmt.Println(err)
		return
	}

	payments := paymentapi.NewPaymentClient(node)
	fmt.Println(payments.Charge.Call(ctx, paymentapi.ChargeRequest{Cents: 950}))
	fmt.Println(payments.Charge.Call(ctx, paymentapi.ChargeRequest{Cents: 95_000}))
	// Output:
	// {950} <nil>
	// {0} declined: over the limit
}

// startPayments hosts Payment.charge, and tells of each request that it gets.
func startPayments(node *mats.Node) (*paymentapi.PaymentClient, <-chan string) {
	charged := make(chan string, 1)
	paymentapi.HostCharge(node, func(_ context.Context, _ *mats.Stage, r paymentapi.ChargeRequest) (paymentapi.Charge, error) {
		charged <- "charged for " + r.OrderID
		return paymentapi.Charge{}, nil
	})
	if err := node.Start(context.Background()); err != nil {
		log.Fatal(err)
	}
	return paymentapi.NewPaymentClient(node), charged
}

func ExampleNode_Transact() {
	ctx := context.Background()
	node, _, cleanUp := exampleNode()
	defer cleanUp()
	payments, charged := startPayments(node)

	err := node.Transact(ctx, func(ctx context.Context, tx mats.Tx) error {
		if _, err := tx.ExecContext(ctx, `INSERT INTO carts VALUES ('cart-1')`); err != nil {
			return err
		}
		return payments.Charge.Send(ctx, paymentapi.ChargeRequest{OrderID: "cart-1", Cents: 950})
	})
	fmt.Println(err, <-charged)
	// Output: <nil> charged for cart-1
}

func ExampleInTx() {
	ctx := context.Background()
	node, store, cleanUp := exampleNode()
	defer cleanUp()
	payments, charged := startPayments(node)

	tx := store.DB().MustBeginTx(ctx, nil)
	tx.MustExecContext(ctx, `INSERT INTO carts VALUES ('cart-2')`)
	err := payments.Charge.Send(ctx, paymentapi.ChargeRequest{OrderID: "cart-2", Cents: 950}, mats.InTx(tx))
	fmt.Println(err, tx.Commit(), <-charged)
	// Output: <nil> <nil> charged for cart-2
}

func serve(ctx context.Context, amqpURL, databaseURL string) error {
	store, err := postgres.Open(databaseURL) // or sqlite.Open(path)
	if err != nil {
		return err
	}
	defer store.Close()
	node, err := mats.New(mats.Config{App: "payment", Broker: rabbit.New(amqpURL), Store: store}) // or memory.New()
	if err != nil {
		return err
	}
	payment.Host(node)
	return node.Run(ctx)
}

func ExampleNode_Run() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	if err := serve(ctx, os.Getenv("AMQP_URL"), os.Getenv("DATABASE_URL")); err != nil {
		log.Print(err)
	}
}
