// This is the first version of a system that a test upgrades. It takes a role,
// a broker, a database and a prefix, and runs until its input ends.
package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"strconv"

	"github.com/matsgen/matsgen/runtime/mats"
	"github.com/matsgen/matsgen/runtime/postgres"
	"github.com/matsgen/matsgen/runtime/rabbit"
)

const version = 1

//mats:request Order.place
type Order struct {
	Number int32 `json:"number"`
}

//mats:request Stock.reserve
//mats:reply Stock.reserve
//mats:request Payment.charge
//mats:reply Payment.charge
type Ticket struct {
	Serial int64
}

//mats:state Order.place
//mats:stage Reserve calls Stock.reserve
//mats:stage Charge calls Payment.charge
type placeState struct {
	OrderID int32 `json:"orderId"`
}

type place struct{}

func (place) Start(ctx context.Context, f *PlaceFlow, o Order) (mats.Outcome, error) {
	f.State.OrderID = o.Number
	if err := record(ctx, f, "started", 0); err != nil {
		return mats.Outcome{}, err
	}
	return f.Reserve(Ticket{Serial: int64(o.Number)})
}

func (place) OnReserve(ctx context.Context, f *PlaceFlow, t Ticket) (mats.Outcome, error) {
	if err := record(ctx, f, "reserved", t.Serial); err != nil {
		return mats.Outcome{}, err
	}
	return f.Charge(t)
}

func (place) OnCharge(ctx context.Context, f *PlaceFlow, t Ticket) (mats.Outcome, error) {
	return finish(ctx, f, t)
}

func finish(ctx context.Context, f *PlaceFlow, t Ticket) (mats.Outcome, error) {
	if err := record(ctx, f, "finished", t.Serial); err != nil {
		return mats.Outcome{}, err
	}
	return f.End()
}

func record(ctx context.Context, f *PlaceFlow, step string, serial int64) error {
	_, err := f.Tx().ExecContext(ctx, `INSERT INTO steps VALUES ($1, $2, $3, $4)`, step, version, f.State.OrderID, serial)
	return err
}

func echo(_ context.Context, _ *mats.Stage, t Ticket) (Ticket, error) { return t, nil }

func run(ctx context.Context, role, broker, database, prefix string) error {
	store, err := postgres.Open(database)
	if err != nil {
		return err
	}
	node, err := mats.New(mats.Config{App: role, Broker: rabbit.New(broker), Store: store, Prefix: prefix})
	if err != nil {
		return err
	}
	switch role {
	case "order":
		HostPlace(node, place{})
	case "stock":
		HostReserve(node, echo)
	case "payment":
		HostCharge(node, echo)
	}
	if err := node.Start(ctx); err != nil {
		return err
	}
	fmt.Println("ready")

	// Each line of input is the number of an order to place.
	for lines := bufio.NewScanner(os.Stdin); err == nil && lines.Scan(); {
		number, _ := strconv.Atoi(lines.Text())
		err = NewOrderClient(node).Place.Send(ctx, Order{Number: int32(number)})
	}
	return errors.Join(err, node.Stop(ctx))
}

func main() {
	if err := run(context.Background(), os.Args[1], os.Args[2], os.Args[3], os.Args[4]); err != nil {
		log.Fatal(err)
	}
}
