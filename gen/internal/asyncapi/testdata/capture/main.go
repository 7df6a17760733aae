// Capture passes articles through the runtime, checks that they survive, and
// prints the value or the failure in each message that it publishes on a line.
package main

import (
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"log/slog"
	"math/big"
	"net"
	"net/netip"
	"reflect"
	"time"

	"github.com/google/uuid"

	"github.com/matsgen/matsgen/runtime/driver"
	"github.com/matsgen/matsgen/runtime/mats"
	"github.com/matsgen/matsgen/runtime/memory"
	"github.com/matsgen/matsgen/testdata/golden/json/catalog"
	"github.com/matsgen/matsgen/testdata/golden/json/money"
)

type tappedBroker struct{ driver.Broker }

func (b tappedBroker) Connect(ctx context.Context, client driver.Client) (driver.Conn, error) {
	conn, err := b.Broker.Connect(ctx, client)
	return tappedConn{conn}, err
}

type tappedConn struct{ driver.Conn }

func (c tappedConn) Publish(ctx context.Context, m driver.Message, done func(error)) {
	var envelope struct{ Data, Failure json.RawMessage }
	if err := json.Unmarshal(m.Body, &envelope); err != nil {
		log.Fatal(err)
	}
	fmt.Printf("%s%s\n", envelope.Data, envelope.Failure)
	c.Conn.Publish(ctx, m, done)
}

func full() catalog.Article {
	now, id := time.Date(2026, 1, 2, 3, 4, 5, 6, time.UTC), uuid.New()
	a := catalog.Article{
		Audit: catalog.Audit{Created: now, Deleted: now}, Extras: &catalog.Extras{Tags: []string{"new"}},
		ID: id, Name: "Blåbær <1 kg>", Price: money.Amount{Cents: -1, Currency: money.Euro},
		Stock: 65535, Floor: -128, Weight: 0.5, Serial: -1 << 62, Fragile: new(true),
		Photo: []byte{0, 255}, Checksum: [2]byte{1, 2}, Dash: 1, Untagged: true, BadTag: true,
		Raw: json.RawMessage(`[1,{}]`), Number: "1.5e3",
		ShelfLife: time.Hour, Expires: catalog.Date{Time: now},
		Note: sql.NullString{String: "x", Valid: true}, SoldAt: sql.Null[time.Time]{V: now, Valid: true},
		Origin: netip.MustParseAddr("::1"), Host: net.ParseIP("127.0.0.1"), Level: slog.LevelWarn,
		Views: *new(big.Int).Lsh(big.NewInt(1), 100), Shares: map[string]*big.Int{"a": big.NewInt(7), "b": nil},
		ByStore: map[int32][]string{-1: {"a"}, 2: nil}, ByOwner: map[uuid.UUID]bool{id: true}, ByMoney: map[money.Currency]int{money.Euro: 1},
		Discount: catalog.Some(money.Amount{Cents: 5, Currency: money.Euro}),
		Variants: []*catalog.Article{nil}, Tree: catalog.Tree{"a": {"b": nil}},
	}
	a.Cost, a.Size.W, a.Box.Side = 3, 4, 5
	return a
}

func run(ctx context.Context) error {
	node, err := mats.New(mats.Config{App: "capture", Broker: tappedBroker{memory.New()}})
	if err != nil {
		return err
	}
	catalog.HostPut(node, func(_ context.Context, _ *mats.Stage, a catalog.Article) (catalog.Listing, error) {
		if a.Name == "" {
			return catalog.Listing{}, &mats.Failure{Code: "nameless", Message: "an article needs a name"}
		}
		return catalog.Listing{Next: &catalog.Listing{Items: []catalog.Article{a}}}, nil
	}, mats.AtLeastOnce())
	if err := node.Start(ctx); err != nil {
		return err
	}
	client, article := catalog.NewCatalogClient(node), full()
	listing, err := client.Put.Call(ctx, article)
	if err != nil {
		return err
	}
	if got := listing.Next.Items[0]; !reflect.DeepEqual(got, article) {
		return fmt.Errorf("sent %+v\ngot  %+v", article, got)
	}
	if _, err := client.Put.Call(ctx, catalog.Article{Number: "0"}); err == nil {
		return errors.New("the empty article did not fail")
	}
	article.Variants = append(article.Variants, new(full()))
	return errors.Join(client.Changed.Publish(ctx, article), node.Stop(ctx))
}

func main() {
	if err := run(context.Background()); err != nil {
		log.Fatal(err)
	}
}
