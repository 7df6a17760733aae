package directive

import (
	"go/token"
	"go/types"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/tools/go/packages"

	"github.com/matsgen/matsgen/gen/internal/diag"
	"github.com/matsgen/matsgen/gen/internal/model"
)

func TestLengthLimitsCountBytes(t *testing.T) {
	for comment, valid := range map[string]bool{
		"//mats:request A." + strings.Repeat("é", 63):           true,
		"//mats:request Ab." + strings.Repeat("é", 63):          false,
		"//mats:stage " + strings.Repeat("É", 24) + " takes T":  true,
		"//mats:stage X" + strings.Repeat("É", 24) + " takes T": false,
	} {
		var problems diag.List
		Parse(token.Position{}, comment, &problems)
		if (len(problems) == 0) != valid {
			t.Errorf("%s: got %v, want valid: %t", comment, problems, valid)
		}
	}
}

func TestTimeouts(t *testing.T) {
	for text, want := range map[string]time.Duration{
		"250ms": 250 * time.Millisecond, "1h30m": 90 * time.Minute, "1.5s": 1500 * time.Millisecond,
		"30d": 720 * time.Hour, "106751d": 106751 * 24 * time.Hour,
		"": 0, "0": 0, "0s": 0, "0d": 0, "-1s": 0, "-1d": 0, "30": 0, "d": 0, "1.5d": 0, "1d12h": 0, "106752d": 0,
	} {
		if got, err := parseTimeout(text); got != want || (err != nil) != (want == 0) {
			t.Errorf("%q: got %v, %v; want %v", text, got, err, want)
		}
	}
}

// Whatever follows //mats: is either understood in full or reported.
func FuzzParse(f *testing.F) {
	for _, seed := range []string{
		"", "request A.b as=C", "request A.b as=", "reply A.b", "state A.b receives C.d",
		"stage X calls A.b", "stage\tX takes T ", `import "a/b"`, `import "a`, "request-x",
		"topic A.b as=C", "goto X A.b", "stage X gathers A.b undo=C.d catch timeout=30d", "stage X awaits T timeout",
		"request A.b unique key=C as=D", "request A.b key=", "request A.b unique",
		"Request A.b", "breaks A.b it's gone", "breaks A.b", "reply A.b // it's `it",
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, rest string) {
		comment := prefix + rest
		var problems diag.List
		d, ok := Parse(token.Position{Line: 1, Column: 1}, comment, &problems)
		complete := ok && d.Subject.Text != "" && (d.Relation == "" && d.Verb != Goto) == (d.Object.Text == "") && (d.Verb != Stage || d.Relation != "")
		if !complete && len(problems) == 0 {
			t.Errorf("%q gave %+v and no diagnostic", comment, d)
		}
		for _, p := range problems {
			if p.Pos.Column < 1 || p.Pos.Column > len(comment)+1 {
				t.Errorf("%q: %v points outside the comment", comment, p)
			}
		}
	})
}

// Packages that do not mention directives are never parsed, so that test must miss nothing.
func FuzzMentionedMissesNoReport(f *testing.F) {
	for _, seed := range []string{
		"//mats:", "// Mats : Request A.b", "/* mats:reply A.b */", "//\u200bmats.topic A.b", "//go:mats state A.b", "// mats reqest A.b", "// prose",
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, comment string) {
		var problems diag.List
		_, ok := Parse(token.Position{}, comment, &problems)
		if (ok || len(problems) > 0) && !Mentioned([]byte("package p\n"+comment+"\n")) {
			t.Errorf("%q gave %v, but is not mentioned", comment, problems)
		}
	})
}

func TestEveryMethodOfTheRuntimesStageIsReserved(t *testing.T) {
	pkgs, err := packages.Load(&packages.Config{Context: t.Context(), Mode: packages.NeedTypes}, model.RuntimePath)
	if err != nil || packages.PrintErrors(pkgs) > 0 {
		t.Fatalf("loading the runtime: %v", err)
	}
	stage := pkgs[0].Types.Scope().Lookup("Stage").Type()
	for m := range types.NewMethodSet(types.NewPointer(stage)).Methods() {
		if name := m.Obj().Name(); m.Obj().Exported() && !slices.Contains(reservedStageNames, name) {
			t.Errorf("a stage named %s would hide the runtime's method", name)
		}
	}
}
