// Quotes asks several carriers for a price at once, and picks the cheapest of
// those that answer.
package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/matsgen/matsgen/examples/internal/demo"
	"github.com/matsgen/matsgen/runtime/mats"
)

//go:generate go tool matsgen

//mats:request Shipping.compare
type Parcel struct{ Kilos int }

//mats:reply Shipping.compare
type Comparison struct {
	Best     Quote
	Declined []string
}

//mats:request Carrier.quote
type Enquiry struct {
	Carrier string
	Kilos   int
}

//mats:reply Carrier.quote
type Quote struct {
	Carrier string
	Cents   int
}

//mats:state Shipping.compare
//mats:stage Quotes gathers Carrier.quote catch timeout=1m
type compareState struct{ Carriers []string }

type compare struct{}

func (compare) Start(_ context.Context, f *CompareFlow, p Parcel) (mats.Outcome, error) {
	f.State.Carriers = []string{"air", "bicycle", "rail"}
	var enquiries []Enquiry
	for _, carrier := range f.State.Carriers {
		enquiries = append(enquiries, Enquiry{Carrier: carrier, Kilos: p.Kilos})
	}
	return f.Quotes(enquiries)
}

func (compare) OnQuotes(_ context.Context, f *CompareFlow, results []mats.Result[Quote]) (mats.Outcome, error) {
	var c Comparison
	for i, result := range results {
		if result.Failure != nil {
			c.Declined = append(c.Declined, f.State.Carriers[i])
		} else if c.Best.Carrier == "" || result.Value.Cents < c.Best.Cents {
			c.Best = result.Value
		}
	}
	if len(c.Declined) == len(results) {
		return f.Fail(&mats.Failure{Code: "no-quote", Message: "no carrier takes it"})
	}
	return f.Reply(c)
}

var tariffs = map[string]struct{ centsPerKilo, maxKilos int }{
	"air":     {900, 100},
	"bicycle": {150, 10},
	"rail":    {300, 500},
}

func quote(_ context.Context, _ *mats.Stage, e Enquiry) (Quote, error) {
	tariff := tariffs[e.Carrier]
	if e.Kilos > tariff.maxKilos {
		return Quote{}, &mats.Failure{Code: "too-heavy"}
	}
	return Quote{Carrier: e.Carrier, Cents: e.Kilos * tariff.centsPerKilo}, nil
}

func run(ctx context.Context, sys *demo.System) error {
	shipping, carriers := sys.Node("shipping"), sys.Node("carriers")
	HostCompare(shipping, compare{})
	HostQuote(carriers, quote)
	if err := demo.Start(ctx, shipping, carriers); err != nil {
		return err
	}
	for _, kilos := range []int{2, 40, 900} {
		c, err := NewShippingClient(shipping).Compare.Call(ctx, Parcel{Kilos: kilos})
		if failure, ok := errors.AsType[*mats.Failure](err); ok {
			fmt.Printf("%d kg: %s\n", kilos, failure.Message)
			continue
		} else if err != nil {
			return err
		}
		fmt.Printf("%d kg: %s for %d cents, declined by %v\n", kilos, c.Best.Carrier, c.Best.Cents, c.Declined)
	}
	return nil
}

func main() { demo.Run(run) }
