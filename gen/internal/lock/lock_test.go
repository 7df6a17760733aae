package lock_test

import (
	"bytes"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/matsgen/matsgen/gen/internal/lock"
	"github.com/matsgen/matsgen/gen/internal/model"
)

// frozen returns a lock as a release wrote it. Such files are in users'
// git histories, so never change it: a new format gets a sample beside it.
func frozen(t testing.TB, format int) []byte {
	t.Helper()
	content, err := os.ReadFile(fmt.Sprintf("testdata/format%d.lock", format))
	if err != nil {
		t.Fatal(err)
	}
	return bytes.ReplaceAll(content, []byte("\r\n"), []byte("\n"))
}

func TestFormat1StaysReadable(t *testing.T) {
	pkg, err := lock.Parse(frozen(t, 1))
	if err != nil {
		t.Fatal(err)
	}
	put, flow, article := pkg.Endpoints[0], pkg.Flows[0], pkg.Topics[0].Event.Shape
	field := func(name string) *model.Shape {
		return article.Fields[slices.IndexFunc(article.Fields, func(f model.Field) bool { return f.Name == name })].Shape
	}
	for fact, holds := range map[string]bool{
		"ids":          put.ID == "Catalog.put" && flow.Endpoint.ID == put.ID && pkg.Flows[1].Receives.ID == put.ID,
		"terminator":   put.Reply != nil && pkg.Endpoints[1].Reply == nil,
		"callee":       flow.Stages[1].Kind == model.Gathers && flow.Stages[1].Callee.ID == "Stock.count",
		"import":       pkg.Imported["Stock.count"] == "example.com/shop/stockapi",
		"input":        flow.Stages[3].Kind == model.Takes && flow.Stages[3].Input.Shape.Elem == flow.State.Shape,
		"recursion":    field("Variants").Elem.Elem == article && field("Tree").Elem == field("Tree"),
		"odd name":     field("display name").Kind == model.String,
		"number":       field("stock").Kind == model.Uint && field("stock").Bits == 16,
		"array":        field("checksum").Kind == model.Array && field("checksum").Len == 2,
		"quoted":       field("serial").Kind == model.Quoted && field("serial").Elem.Kind == model.Int,
		"map key":      field("ByMoney").Key.Kind == model.Text,
		"marshaler":    field("Origin").Marshaler == "net/netip.Addr",
		"wrapped type": field("Discount").Kind == model.Custom && field("Discount").Elem == field("price"),
	} {
		if !holds {
			t.Errorf("misread: %s", fact)
		}
	}
}

func TestFormat2StaysReadable(t *testing.T) {
	pkg, err := lock.Parse(frozen(t, 2))
	if err != nil {
		t.Fatal(err)
	}
	order, stages := pkg.Endpoints[0].Request.Shape, pkg.Flows[0].Stages
	field := func(of *model.Shape, name string) model.Field {
		return of.Fields[slices.IndexFunc(of.Fields, func(f model.Field) bool { return f.Name == name })]
	}
	status := field(order, "status").Shape
	for fact, holds := range map[string]bool{
		"timeout and catch": stages[0].Timeout == 30*24*time.Hour && stages[0].Catch && stages[0].Input.Shape == status,
		"undo":              stages[1].Undo.ID == "Stock.release" && stages[1].Callee.ID == "Stock.reserve" && !stages[1].Catch,
		"constant":          status.Constants[1] == model.Constant{Name: "Paid", Value: "1"},
		"text of one":       field(order, "color").Shape.Wire.Constants[0].Value == `"dark, red"`,
		"quoted marshaler":  field(order, "color").Quoted,
		"named key":         field(order, "counts").Shape.Key.Name == "Code[Order]",
		"zero":              field(order, "a, b").Zero == model.ZeroOmitted && field(order, "at").Zero == model.ZeroWritten,
		"digest":            field(order, "at").Shape.Digest == "0123456789ab",
		"computed field":    field(field(order, "box").Shape.Wire, "area").Digest == model.Unread,
	} {
		if !holds {
			t.Errorf("misread: %s", fact)
		}
	}
}

func TestFormat3StaysReadable(t *testing.T) {
	pkg, err := lock.Parse(frozen(t, 3))
	if err != nil {
		t.Fatal(err)
	}
	var got []string
	for _, e := range pkg.Endpoints {
		got = append(got, fmt.Sprintf("%s/%s/%t", e.Key.Name, lock.KeyKind(e.Key), e.Key.Unique))
	}
	want := []string{"customer/integer/false", "plan name/string/false", "customer/integer/true", "account/integer/false", "id/string/false"}
	if !slices.Equal(got, want) {
		t.Errorf("got the keys %q, want %q", got, want)
	}
}

func TestLockSurvivesGitAndEditors(t *testing.T) {
	for format := 1; format <= 3; format++ {
		t.Run(fmt.Sprint("format ", format), func(t *testing.T) { survivesGitAndEditors(t, string(frozen(t, format))) })
	}
}

func survivesGitAndEditors(t *testing.T, want string) {
	for name, content := range map[string]string{
		"as written":       want,
		"CRLF":             strings.ReplaceAll(want, "\n", "\r\n"),
		"BOM":              "\uFEFF" + want,
		"spaces for tabs":  strings.ReplaceAll(want, "\t", "    "),
		"trailing blanks":  strings.ReplaceAll(want, "\n", " \n"),
		"no final newline": strings.TrimSpace(want),
	} {
		pkg, err := lock.Parse([]byte(content))
		if err != nil {
			t.Errorf("%s: %v", name, err)
		} else if diff := cmp.Diff(want, string(lock.Format(pkg))); diff != "" {
			t.Errorf("%s reads differently:\n%s", name, diff)
		}
	}
}

func TestDamagedLockIsRefused(t *testing.T) {
	for content, want := range map[string]string{
		"":                                                        "no format line",
		"format 4":                                                "line 1: it has format 4, and this matsgen reads up to 3; upgrade matsgen",
		"format 1\n<<<<<<< HEAD":                                  "line 2: not a line that matsgen writes",
		"format 1\n\trequest bool":                                "line 2: not a line",
		"format 1\ntopic A.b\n\treply bool":                       "line 3: not a line",
		"format 1\nimport A.b":                                    "line 2: not a line",
		"format 1\nendpoint A.b":                                  "request, event or state is missing",
		"format 1\ntopic A.b\n\tevent T":                          `type "T" is not defined`,
		"format 1\ntype T\ntype T":                                `line 3: type "T" is defined twice`,
		"format 1\ntype T *U\ntype U *T":                          "points only to itself",
		"format 2\ntype T\n\tF bool, odd":                         "line 3: not a line",
		"format 2\ntype T bool\n\twrites T":                       "line 3: not a line",
		"format 3\nendpoint A.b\n\tkey id":                        "line 3: not a line",
		"format 3\nendpoint A.b\n\tkey id string, odd":            "line 3: not a line",
		"format 2\nflow A.b\n\tstage X awaits bool, timeout soon": "line 3: not a line",
	} {
		if _, err := lock.Parse([]byte(content)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q gave %v, want %q", content, err, want)
		}
	}
}

// FuzzParse checks that whatever is accepted can be walked to its end.
func FuzzParse(f *testing.F) {
	f.Add(frozen(f, 1))
	f.Add(frozen(f, 2))
	f.Add([]byte("format 1\ntopic A.b\n\tevent T\ntype T *[]map[string]T"))
	f.Fuzz(func(t *testing.T, content []byte) {
		pkg, err := lock.Parse(content)
		if err != nil {
			return
		}
		for _, carried := range pkg.Carried() {
			if lock.Spell(carried.Shape) == "" {
				t.Errorf("a shape has no kind")
			}
		}
		lock.Format(pkg)
	})
}
