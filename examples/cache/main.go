// Cache keeps prices in the memory of two replicas, and has both forget a price
// when its owner changes it.
package main

import (
	"context"
	"fmt"
	"sync"

	"github.com/matsgen/matsgen/examples/internal/demo"
	"github.com/matsgen/matsgen/runtime/mats"
)

//go:generate go tool matsgen

//mats:request Price.get
//mats:topic Price.changed
type Item struct{ SKU string }

//mats:reply Price.get
//mats:request Price.set
type Price struct {
	SKU   string
	Cents int
}

func hostPrices(node *mats.Node) {
	HostGet(node, func(ctx context.Context, s *mats.Stage, item Item) (Price, error) {
		p := Price{SKU: item.SKU}
		err := s.Tx().GetContext(ctx, &p.Cents, `SELECT cents FROM prices WHERE sku = $1`, item.SKU)
		return p, err
	})
	HostSet(node, func(ctx context.Context, s *mats.Stage, p Price) error {
		if _, err := s.Tx().ExecContext(ctx, `UPDATE prices SET cents = $1 WHERE sku = $2`, p.Cents, p.SKU); err != nil {
			return err
		}
		// Sent only on commit, so nobody who hears it can fetch the old price.
		return NewPriceClient(node).Changed.Publish(ctx, Item{SKU: p.SKU})
	})
}

type cache struct {
	prices *PriceClient
	// mu is held through a fetch, so that a change heard meanwhile removes its result.
	mu      sync.Mutex
	entries map[Item]Price
}

func newCache(node *mats.Node, news demo.News) *cache {
	c := &cache{prices: NewPriceClient(node), entries: map[Item]Price{}}
	ListenChanged(node, func(_ context.Context, item Item) {
		c.mu.Lock()
		defer c.mu.Unlock()
		delete(c.entries, item)
		news <- "a replica forgot " + item.SKU
	}, mats.OnGap(func(context.Context) { // Any price may have changed.
		c.mu.Lock()
		defer c.mu.Unlock()
		clear(c.entries)
	}))
	return c
}

func (c *cache) get(ctx context.Context, item Item) (price Price, cached bool, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if price, cached = c.entries[item]; cached {
		return price, true, nil
	}
	if price, err = c.prices.Get.Call(ctx, item); err == nil {
		c.entries[item] = price
	}
	return price, false, err
}

func show(ctx context.Context, caches ...*cache) error {
	for _, c := range caches {
		price, cached, err := c.get(ctx, Item{SKU: "tea"})
		if err != nil {
			return err
		}
		fmt.Printf("%s costs %d, cached: %t\n", price.SKU, price.Cents, cached)
	}
	return nil
}

func run(ctx context.Context, sys *demo.System) error {
	owner := sys.Node("prices", `CREATE TABLE prices (sku TEXT PRIMARY KEY, cents INTEGER); INSERT INTO prices VALUES ('tea', 300)`)
	hostPrices(owner)
	news := make(demo.News, 2)
	shopA, shopB := sys.Node("shop"), sys.Node("shop")
	a, b := newCache(shopA, news), newCache(shopB, news)
	if err := demo.Start(ctx, owner, shopA, shopB); err != nil {
		return err
	}

	if err := show(ctx, a, b, a, b); err != nil {
		return err
	}
	if err := a.prices.Set.Send(ctx, Price{SKU: "tea", Cents: 350}); err != nil {
		return err
	}
	fmt.Println(news.Next(ctx))
	fmt.Println(news.Next(ctx))
	return show(ctx, a, b)
}

func main() { demo.Run(run) }
