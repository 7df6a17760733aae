package main

import (
	"fmt"
	"go/types"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/tools/go/packages"

	"github.com/matsgen/matsgen/gen"
)

// Nobody wrote these with matsgen in mind.
var thirdParty = []string{
	"github.com/cenkalti/backoff/v5",
	"github.com/go-sql-driver/mysql",
	"github.com/google/uuid",
	"github.com/jackc/pgx/v5/pgconn",
	"github.com/jackc/pgx/v5/pgproto3",
	"github.com/jackc/pgx/v5/pgtype",
	"github.com/jmoiron/sqlx/types",
	"github.com/rabbitmq/amqp091-go",
	"github.com/robfig/cron/v3",
	"golang.org/x/mod/modfile",
	"golang.org/x/mod/module",
	"golang.org/x/tools/cover",
	"golang.org/x/tools/txtar",
}

// Every exported struct of those packages is annotated through an alias. The
// program in testdata/json-roundtrip then tries each verdict on real values.
func TestThirdPartyStructsAreRefusedOrSurvive(t *testing.T) {
	if testing.Short() {
		t.Skip("builds a program")
	}
	t.Parallel()
	module := shell{dir: t.TempDir(), env: []string{"GOFLAGS=-buildvcs=false", "GOWORK=off"}}
	must(t, writeModule(module.dir, "example.com/m"))
	must(t, os.CopyFS(module.dir, os.DirFS("testdata/json-roundtrip")))
	pkgs, err := packages.Load(&packages.Config{Context: t.Context(), Mode: packages.NeedName | packages.NeedTypes}, thirdParty...)
	must(t, err)

	var imports, aliases strings.Builder
	var names []string
	for _, pkg := range pkgs {
		fmt.Fprintf(&imports, "import %q\n", pkg.PkgPath)
		for _, name := range pkg.Types.Scope().Names() {
			obj, ok := pkg.Types.Scope().Lookup(name).(*types.TypeName)
			if !ok || !obj.Exported() {
				continue
			}
			named, _ := obj.Type().(*types.Named)
			if _, ok := obj.Type().Underlying().(*types.Struct); ok && named != nil {
				args := strings.TrimSuffix("["+strings.Repeat("int32,", named.TypeParams().Len())+"]", "[]")
				names = append(names, pkg.Name+"_"+name)
				fmt.Fprintf(&aliases, "\n//mats:request Third.t%d\ntype %s_%s = %[2]s.%[3]s%s\n", len(names), pkg.Name, name, args)
			}
		}
	}
	must(t, os.WriteFile(filepath.Join(module.dir, "aliases.go"), []byte("package main\n"+imports.String()+aliases.String()), 0o666))

	result, err := gen.Generate(t.Context(), gen.Config{Dir: module.dir})
	must(t, err)
	refusals := make(map[string]string)
	for _, d := range result.Diagnostics {
		name := d.Message[:strings.IndexAny(d.Message, ". ")]
		refusals[name] = d.Message
	}
	verdicts := "package main\n\nvar verdicts = []verdict{\n"
	for _, name := range names {
		verdicts += fmt.Sprintf("\t{new(%s), %q},\n", name, refusals[name])
	}
	must(t, os.WriteFile(filepath.Join(module.dir, "verdicts.go"), []byte(verdicts+"}\n"), 0o666))

	summary := module.run(t, "go", "run", ".")
	t.Log(summary)
	var survived, lost, confirmed int
	_, err = fmt.Sscanf(summary, "%d survived, %d refused and lost data, %d refused and were as described", &survived, &lost, &confirmed)
	must(t, err)
	if survived < 50 || lost < 50 || lost+confirmed != len(result.Diagnostics) {
		t.Errorf("%s; want dozens of the first two, and %d refused in all", summary, len(result.Diagnostics))
	}
}
