// Service hosts the contracts of two golden packages, given a broker's URL, a prefix
// and a database file. It prints a line once it has started, and one for each event.
package main

import (
	"context"
	"fmt"
	"log"
	"os"

	"github.com/matsgen/matsgen/runtime/mats"
	"github.com/matsgen/matsgen/runtime/rabbit"
	"github.com/matsgen/matsgen/runtime/sqlite"
	"github.com/matsgen/matsgen/testdata/golden/billing/billingapi"
	"github.com/matsgen/matsgen/testdata/golden/json/catalog"
)

func accept[T any](context.Context, *mats.Stage, T) error { return nil }

func run(ctx context.Context, url, prefix, file string) error {
	store, err := sqlite.Open(file)
	if err != nil {
		return err
	}
	node, err := mats.New(mats.Config{App: "service", Broker: rabbit.New(url), Store: store, Prefix: prefix})
	if err != nil {
		return err
	}
	catalog.HostPut(node, func(ctx context.Context, _ *mats.Stage, a catalog.Article) (catalog.Listing, error) {
		if a.Name == "" {
			return catalog.Listing{}, &mats.Failure{Code: "nameless"}
		}
		return catalog.Listing{Items: []catalog.Article{a}}, catalog.NewCatalogClient(node).Changed.Publish(ctx, a)
	})
	catalog.SubscribeChanged(node, "Catalog.index", func(_ context.Context, _ *mats.Stage, a catalog.Article) error {
		_, err := fmt.Printf("heard %q\n", a.Name)
		return err
	})
	billingapi.HostSubscribe(node, accept)
	billingapi.HostChangePlan(node, accept)
	billingapi.HostSetPrice(node, accept)
	billingapi.HostRefund(node, accept)
	billingapi.HostCharge(node, func(context.Context, *mats.Stage, billingapi.Charge) (billingapi.Receipt, error) {
		return billingapi.Receipt{ID: "r-1"}, nil
	})
	if err := node.Start(ctx); err != nil {
		return err
	}
	fmt.Println("started")
	select {}
}

func main() { log.Fatal(run(context.Background(), os.Args[1], os.Args[2], os.Args[3])) }
