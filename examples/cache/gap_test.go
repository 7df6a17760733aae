package main

import (
	"testing"

	"github.com/matsgen/matsgen/runtime/matstest"
)

func TestACacheEmptiesItselfAtAGap(t *testing.T) {
	f := matstest.New(t)
	owner := matstest.Fake(f, NewPriceClient(f.Node("prices")).Get)
	c := newCache(f.Node("shop"), nil)
	f.Start()
	want := func(cents int) {
		t.Helper()
		if price, _, err := c.get(t.Context(), Item{SKU: "tea"}); price.Cents != cents || err != nil {
			t.Fatalf("tea costs %d (%v), want %d", price.Cents, err, cents)
		}
	}
	owner.Reply(Price{Cents: 300})
	want(300)
	owner.Reply(Price{Cents: 350}) // No event tells of this.
	want(300)
	matstest.Gap(f, c.prices.Changed)
	want(350)
}
