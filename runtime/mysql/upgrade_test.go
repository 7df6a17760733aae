package mysql_test

import (
	"io/fs"
	"strings"
	"testing"

	"github.com/matsgen/matsgen/internal/testserver"
	"github.com/matsgen/matsgen/runtime/driver"
	"github.com/matsgen/matsgen/runtime/mysql"
)

func TestAlteringTheWaitsCanBeInterruptedAndRepeated(t *testing.T) {
	t.Parallel()
	dsn := testserver.MySQL(t)
	store := driver.StoreOf(open(t, dsn))
	script, _ := fs.ReadFile(mysql.Migrations, "004_keys.sql")
	statements := strings.Split(string(script), ";\n")
	for done := range len(statements) - 1 {
		tool := open(t, dsn+"?multiStatements=true")
		tool.DB().MustExec("DROP TABLE IF EXISTS mats_waits, mats_schema")
		for _, file := range []string{"001_create_tables.sql", "002_waits.sql", "003_settings.sql"} {
			earlier, _ := fs.ReadFile(mysql.Migrations, file)
			tool.DB().MustExec(string(earlier))
		}
		tool.DB().MustExec(strings.Join(statements[:done+1], ";\n"))
		tool.DB().MustExec("DELETE FROM mats_schema WHERE version = -4")
		tool.Close()
		if err := store.Migrate(t.Context()); err != nil {
			t.Fatalf("after %d statements: %v", done+1, err)
		}
		if _, err := store.ListWaits(t.Context(), driver.WaitQuery{Key: "k"}); err != nil {
			t.Fatalf("after %d statements: %v", done+1, err)
		}
	}
}
