// Package catalog has the ordinary types that JSON can carry, in all their shapes.
package catalog

import (
	"database/sql"
	"encoding/json"
	"log/slog"
	"math/big"
	"net"
	"net/netip"
	"time"

	"github.com/google/uuid"

	"github.com/matsgen/matsgen/testdata/golden/json/money"
)

// An Article is something to sell.
//
//mats:request Catalog.put
//mats:topic Catalog.changed
type Article struct {
	Audit
	*Extras
	secrets `json:"secrets"`

	// ID never changes.
	ID       uuid.UUID       `json:"id"`
	Name     string          `json:"display name"` // as customers see it
	Price    money.Amount    `json:"price"`
	Rate     money.Decimal   `json:"rate"`
	Stock    uint16          `json:"stock,omitempty"`
	Floor    int8            `json:"floor"`
	Weight   float32         `json:"weight"`
	Serial   int64           `json:"serial,string"`
	Fragile  *bool           `json:"fragile,string"`
	Photo    []byte          `json:"photo"`
	Checksum [2]byte         `json:"checksum"`
	Dash     int             `json:"-,"`
	Untagged bool            `json:",omitempty"`
	BadTag   bool            `json:"it's"`
	Raw      json.RawMessage `json:"raw"`
	Number   json.Number     `json:"number"`
	Size     struct{ W, H int }

	ShelfLife time.Duration
	Expires   Date
	Note      sql.NullString
	SoldAt    sql.Null[time.Time]
	Origin    netip.Addr
	Host      net.IP
	Level     slog.Level
	Views     big.Int
	Shares    map[string]*big.Int
	ByStore   map[int32][]string
	ByOwner   map[uuid.UUID]bool
	ByMoney   map[money.Currency]int
	Discount  Optional[money.Amount]
	Variants  []*Article
	Tree      Tree
	Box       Box
	Outline   Node
	Offer     Pair[string, money.Amount]
	ByGrade   map[Grade]int

	Cache  map[string]any `json:"-"`
	notify func()         `json:"-"`
}

type Audit struct {
	Created time.Time `json:"created"`
	Deleted time.Time `json:"deleted,omitzero"`
}

type Extras struct {
	Tags []string `json:"tags"`
}

type secrets struct{ Cost int }

// A Date keeps the marshaler of the one field that it embeds.
type Date struct{ time.Time }

// A Box adds a computed field to its ordinary encoding.
type Box struct{ Side int }

func (b Box) MarshalJSON() ([]byte, error) {
	type plain Box
	return json.Marshal(struct {
		plain
		Area int
	}{plain(b), b.Side * b.Side})
}

type Tree map[string]Tree

// A Node's children have an anonymous type that contains itself.
type Node struct {
	Name     string
	Children []struct {
		Node
		Weight int
	}
}

// A Grade is its own text, so it does not matter that map keys skip MarshalText.
type Grade string

func (g Grade) MarshalText() ([]byte, error) { return []byte(g), nil }

func (g *Grade) UnmarshalText(text []byte) error {
	*g = Grade(text)
	return nil
}

// A Pair is written as an array.
type Pair[K, V any] struct {
	Key   K
	Value V
}

func (p Pair[K, V]) MarshalJSON() ([]byte, error) { return json.Marshal([]any{p.Key, p.Value}) }

func (p *Pair[K, V]) UnmarshalJSON(data []byte) error {
	return json.Unmarshal(data, &[]any{&p.Key, &p.Value})
}

type Optional[T any] struct{ value *T }

func Some[T any](value T) Optional[T] { return Optional[T]{&value} }

func (o Optional[T]) MarshalJSON() ([]byte, error) { return json.Marshal(o.value) }

func (o *Optional[T]) UnmarshalJSON(data []byte) error { return json.Unmarshal(data, &o.value) }

type Page[T any] struct {
	Items []T      `json:"items"`
	Next  *Page[T] `json:"next,omitempty"`
}

// Listing is the articles that are now on sale.
//
//mats:reply Catalog.put
type Listing = Page[Article]
