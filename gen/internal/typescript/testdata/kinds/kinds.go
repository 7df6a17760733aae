// Package kinds has a type of every kind that JSON can carry, and names that clash.
package kinds

import (
	"encoding/json"
	"fmt"
	"math/big"
	"net/netip"
	"time"

	"github.com/google/uuid"

	other "github.com/matsgen/matsgen/gen/internal/typescript/testdata/kinds/other/kinds"
)

// All has every kind. A comment may hold */ export const injected = 1; /* and stay text.
//
// @internal is no tag here.
//
//mats:request Kinds.echo
//mats:reply Kinds.echo
type All struct {
	Numbers
	*Extra

	Bool   bool
	Text   string // Text ends in a backslash: \
	Bytes  []byte
	Time   time.Time
	UUID   uuid.UUID
	Addr   netip.Addr
	Raw    json.RawMessage
	Custom Custom
	Level  Level
	Status Status
	About  Topic `json:",omitempty"`

	Pointer  *int32
	Twice    **string
	Slice    []*Item
	Grid     [2][3]uint8
	Long     [9]bool
	ByName   map[string][]int64
	ByNumber map[int64]string
	ByByte   map[uint8]bool
	ByLevel  map[Level]Item

	Omitted  []string  `json:"omitted,omitempty"`
	Zero     Item      `json:"zero,omitzero"`
	ToSlice  *[]string `json:"toSlice,omitempty"`
	Proto    *Item     `json:"__proto__,omitempty"`
	ToString string    `json:"toString,omitempty"`
	Odd      string    `json:"a */ b-${c}"`

	Tree      Tree
	List      List
	Page      Page[Item]
	Pages     Page[[]other.Item]
	Pointers  Page[*Item]
	Anonymous struct{ Inner []struct{ N int8 } }
	Nothing   struct{}
	Clashes   Clashes
}

type Numbers struct {
	Int      int
	Uint     uint
	Int8     int8
	Int16    int16
	Uint16   uint16
	Uint32   uint32
	Int64    int64
	Uint64   uint64
	Float32  float32
	Float64  float64
	Duration time.Duration
	Big      *big.Int
	Decimal  json.Number

	QuotedInt   int64    `json:",string"`
	QuotedFloat *float64 `json:",string"`
	QuotedBool  bool     `json:",string"`
	QuotedText  string   `json:",string"`
}

type Extra struct{ Promoted []int8 }

// An Item is a line of an order.
//
//mats:request Kinds.add-item
//mats:topic Kinds.constructor as=Built
type Item struct {
	// Count is how many.
	Count int    `json:"count"`
	ID    int64  `json:"id"`
	Note  string `json:"note,omitempty"`
}

type (
	Tree map[string]Tree
	List []List

	Page[T any] struct {
		Items []T
		Next  *Page[T]
	}
)

//mats:request Kinds.names
//mats:reply Kinds.names
type Names = []string

//mats:request Kinds.raw
type Anything = json.RawMessage

type Clashes struct {
	Theirs other.Item
	A      Error
	B      Promise
	C      Record
	D      Connection
	E      Service2ndClient
	F      class
	G      JsonValue
}

type (
	Error            string
	Promise          struct{ Kept bool }
	Record           map[string]Promise
	Connection       int64
	Service2ndClient struct{}
	class            bool
	JsonValue        int8
)

const (
	ErrorOdd       Error      = "\a\"\U0001F600"
	ConnectionLast Connection = 1<<63 - 1
)

type Status string

// Topic has the name of one of the connection's exports.
type Topic string

const (
	StatusNew  Status = "new"
	StatusPaid Status = "paid"
)

// Custom writes what it holds.
type Custom struct{ JSON json.RawMessage }

func (c Custom) MarshalJSON() ([]byte, error)     { return c.JSON.MarshalJSON() }
func (c *Custom) UnmarshalJSON(text []byte) error { return c.JSON.UnmarshalJSON(text) }

type Level int8

func (l Level) MarshalText() ([]byte, error) { return fmt.Appendf(nil, "L%d", l), nil }

func (l *Level) UnmarshalText(text []byte) error {
	_, err := fmt.Sscanf(string(text), "L%d", l)
	return err
}

//mats:state Kinds.echo
type Secret struct{ Password string }
