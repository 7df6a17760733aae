// This is a service that a test builds with two versions of matsgen. It takes the
// number to write beside its steps, a broker, a database and a prefix, and runs
// until its input ends.
package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"strconv"
	"time"

	"github.com/matsgen/matsgen/runtime/mats"
	"github.com/matsgen/matsgen/runtime/postgres"
	"github.com/matsgen/matsgen/runtime/rabbit"
)

const insertStep = `INSERT INTO steps VALUES ($1, $2, $3, $4)`

var version, _ = strconv.Atoi(os.Args[1])

// Nobody hosts Shop.absent.
//
//mats:request Shop.place
//mats:request Shop.reserve
//mats:reply Shop.reserve
//mats:request Shop.quote
//mats:reply Shop.quote
//mats:request Shop.absent
//mats:reply Shop.absent
//mats:topic Shop.asked
type Order struct {
	Number int64 `json:"number"`
	Part   int64 `json:"part"`
}

//mats:state Shop.place
//mats:stage Reserve calls   Shop.reserve
//mats:stage Quotes  gathers Shop.quote timeout=1h
//mats:stage Absent  calls   Shop.absent catch timeout=200ms
//mats:stage Verdict awaits  Order
//mats:stage Finish  takes   Order
type placeState struct {
	Order Order `json:"order"`
}

type place struct {
	shop  *ShopClient
	store *postgres.Store
}

func (place) Start(ctx context.Context, f *PlaceFlow, o Order) (mats.Outcome, error) {
	f.State.Order = o
	return then(ctx, f, "started", o, f.Reserve, o)
}

func (place) OnReserve(ctx context.Context, f *PlaceFlow, o Order) (mats.Outcome, error) {
	return then(ctx, f, "replied", o, f.Quotes, []Order{{o.Number, 1}, {o.Number, 2}})
}

func (place) OnQuotes(ctx context.Context, f *PlaceFlow, quotes []Order) (mats.Outcome, error) {
	if len(quotes) != 2 || quotes[0].Part != 1 || quotes[1].Part != 2 {
		return mats.Outcome{}, mats.Refuse(fmt.Errorf("gathered %v", quotes))
	}
	return then(ctx, f, "gathered", Order{Number: quotes[1].Number}, f.Absent, f.State.Order)
}

func (place) OnAbsent(context.Context, *PlaceFlow, Order) (mats.Outcome, error) {
	return mats.Outcome{}, mats.Refuse(errors.New("an answer from nobody"))
}

func (p place) OnAbsentFailed(ctx context.Context, f *PlaceFlow, failure *mats.Failure) (mats.Outcome, error) {
	if err := p.shop.Asked.Publish(ctx, f.State.Order); err != nil {
		return mats.Outcome{}, err
	}
	return then(ctx, f, failure.Code, f.State.Order, f.Verdict, fmt.Sprint(f.State.Order.Number))
}

func (place) OnVerdict(ctx context.Context, f *PlaceFlow, o Order) (mats.Outcome, error) {
	return then(ctx, f, "resumed", o, func(o Order) (mats.Outcome, error) { return f.Finish(o, mats.After(100*time.Millisecond)) }, o)
}

// OnFinish fails once, and so writes that step outside its transaction.
func (p place) OnFinish(ctx context.Context, f *PlaceFlow, o Order) (mats.Outcome, error) {
	if err := record(ctx, f.Stage, "finished", o); err != nil {
		return mats.Outcome{}, err
	}
	if f.Info().Attempt == 1 {
		_, err := p.store.DB().ExecContext(ctx, insertStep, "failed", version, o.Number, o.Part)
		return mats.Outcome{}, errors.Join(err, errors.New("failing on purpose"))
	}
	return f.End()
}

// then records a step, checks the flow's state against its input, and goes on.
func then[T any](ctx context.Context, f *PlaceFlow, step string, input Order, next func(T) (mats.Outcome, error), value T) (mats.Outcome, error) {
	if input != f.State.Order {
		return mats.Outcome{}, mats.Refuse(fmt.Errorf("%v came to the flow of %v", input, f.State.Order))
	}
	if err := record(ctx, f.Stage, step, input); err != nil {
		return mats.Outcome{}, err
	}
	return next(value)
}

func record(ctx context.Context, s *mats.Stage, step string, o Order) error {
	_, err := s.Tx().ExecContext(ctx, insertStep, step, version, o.Number, o.Part)
	return err
}

func echo(step string) func(context.Context, *mats.Stage, Order) (Order, error) {
	return func(ctx context.Context, s *mats.Stage, o Order) (Order, error) { return o, record(ctx, s, step, o) }
}

func run(ctx context.Context, broker, database, prefix string) error {
	store, err := postgres.Open(database)
	if err != nil {
		return err
	}
	// Shop.place has a node to itself, or its hops would skip the broker and never reach the other version.
	config := mats.Config{App: "shop", Broker: rabbit.New(broker), Store: store, Prefix: prefix}
	node, err := mats.New(config)
	if err != nil {
		return err
	}
	placeNode, err := mats.New(config)
	if err != nil {
		return err
	}
	shop := NewShopClient(node)
	HostPlace(placeNode, place{NewShopClient(placeNode), store}, mats.Retry(mats.RetryPolicy{Attempts: 2, Delay: 100 * time.Millisecond}))
	HostReserve(node, echo("reserved"))
	HostQuote(node, echo("quoted"))
	SubscribeAsked(node, "Shop.approver", func(ctx context.Context, s *mats.Stage, o Order) error {
		return errors.Join(record(ctx, s, "heard", o), ResumePlaceVerdict(ctx, node, fmt.Sprint(o.Number), o))
	})
	mats.Schedule(node, "Shop.tick", "* * * * * *", "UTC", func(ctx context.Context, s *mats.Stage, due time.Time) error {
		return record(ctx, s, "ticked", Order{Part: due.Unix()})
	})
	if err := errors.Join(node.Start(ctx), placeNode.Start(ctx)); err != nil {
		return err
	}
	fmt.Println("ready")

	// Each line of input is the number of an order to place.
	for lines := bufio.NewScanner(os.Stdin); err == nil && lines.Scan(); {
		o := Order{}
		o.Number, _ = strconv.ParseInt(lines.Text(), 10, 64)
		err = node.Transact(ctx, func(ctx context.Context, tx mats.Tx) error {
			_, err := tx.ExecContext(ctx, insertStep, "sent", version, o.Number, o.Part)
			return errors.Join(err, shop.Place.Send(ctx, o))
		})
	}
	return errors.Join(err, node.Stop(ctx), placeNode.Stop(ctx))
}

func main() {
	if err := run(context.Background(), os.Args[2], os.Args[3], os.Args[4]); err != nil {
		log.Fatal(err)
	}
}
