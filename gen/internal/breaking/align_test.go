package breaking

import (
	"testing"

	"github.com/matsgen/matsgen/gen/internal/lock"
	"github.com/matsgen/matsgen/gen/internal/model"
)

func TestWhichTypesFit(t *testing.T) {
	shape := func(expr string) *model.Shape {
		pkg, err := lock.Parse([]byte("format 1\ntopic A.b\n\tevent " + expr + "\ntype Odd [][]Odd\ntype Even *[]Even"))
		if err != nil {
			t.Fatal(err)
		}
		return pkg.Topics[0].Event.Shape
	}
	for _, c := range []struct {
		old, now string
		want     fit
	}{
		{"int8", "int64", fits},
		{"int64", "int32", narrower},
		{"uint32", "int64", fits},
		{"uint64", "int64", narrower},
		{"int8", "uint64", narrower},
		{"float64", "float32", narrower},
		{"int64", "float64", different},
		{"quoted int32", "*quoted int64", fits},
		{"quoted int64", "string", different},
		{"[2]int8", "[2]int16", fits},
		{"[2]bool", "[3]bool", longer},
		{"[2]bool", "[]bool", longer},
		{"[3]bool", "[2]bool", narrower},
		{"[3]bool", "[2]string", different},
		{"bytes", "[]uint8", different},
		{"[]bool", "bool", different},
		{"map[int32]*bool", "map[int64]bool", fits},
		{"map[int64]bool", "map[int32]bool", narrower},
		{"map[string]bool", "map[uuid]bool", different},
		{"Odd", "[]Even", fits},
		{"string", "text(Status)", different},
		{"text(Status)", "text(Phase)", fits},
		{"text(Status)", "custom(Status)", different},
		{"text(Status)", "text(example.com/api.Status)", fits},
		{"custom(Money)", "custom(example.com/decimal.Decimal)", different},
		{"text(net.IP)", "text(net/netip.Addr)", different},
		{"custom(Optional) of int64", "custom(Maybe) of int64", fits},
		{"custom(Optional) of int64", "custom(Optional) of string", different},
		{"custom(Optional) of int64", "custom(Optional)", different},
	} {
		if _, got := align(shape(c.old), shape(c.now)); got != c.want {
			t.Errorf("%s to %s: got %d, want %d", c.old, c.now, got, c.want)
		}
	}
}
