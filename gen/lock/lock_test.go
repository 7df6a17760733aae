package lock_test

import (
	"bytes"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/matsgen/matsgen/gen/lock"
	"github.com/matsgen/matsgen/gen/model"
)

// frozen returns a lock as the first release wrote it. Such files are in users'
// git histories, so never change it: a new format gets a sample beside it.
func frozen(t testing.TB) []byte {
	t.Helper()
	content, err := os.ReadFile("testdata/format1.lock")
	if err != nil {
		t.Fatal(err)
	}
	return bytes.ReplaceAll(content, []byte("\r\n"), []byte("\n"))
}

func TestFormat1StaysReadable(t *testing.T) {
	pkg, err := lock.Parse(frozen(t))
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

func TestLockSurvivesGitAndEditors(t *testing.T) {
	want := string(frozen(t))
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
		"":                                  "no format line",
		"format 2":                          "line 1: it has format 2, and this matsgen reads up to 1; upgrade matsgen",
		"format 1\n<<<<<<< HEAD":            "line 2: not a line that matsgen writes",
		"format 1\n\trequest bool":          "line 2: not a line",
		"format 1\ntopic A.b\n\treply bool": "line 3: not a line",
		"format 1\nimport A.b":              "line 2: not a line",
		"format 1\nendpoint A.b":            "request, event or state is missing",
		"format 1\ntopic A.b\n\tevent T":    `type "T" is not defined`,
		"format 1\ntype T\ntype T":          `line 3: type "T" is defined twice`,
		"format 1\ntype T *U\ntype U *T":    "points only to itself",
	} {
		if _, err := lock.Parse([]byte(content)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q gave %v, want %q", content, err, want)
		}
	}
}

// FuzzParse checks that whatever is accepted can be walked to its end.
func FuzzParse(f *testing.F) {
	f.Add(frozen(f))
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
