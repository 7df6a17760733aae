package sqltx

import (
	"testing"
)

func TestInspect(t *testing.T) {
	t.Parallel()
	const standard, mysql = false, true
	wantVerdicts(t, standard, map[string][]string{
		"allowed": {
			"", ";", "$", "E'", "SELECT 1;", "SAVEPOINT a", "RELEASE a", "PREPARE p AS SELECT 1",
			"SELECT ';commit', \";end\", `;begin` -- ; rollback",
			`SELECT E'a''\'; commit'`,
			"DO $x$ BEGIN PERFORM 1; END $x$; DO $$ BEGIN NULL; END $$",
			"CREATE TRIGGER t AFTER INSERT ON a BEGIN SELECT CASE WHEN 1 THEN 2 END; END;",
			"SET TRANSACTION ISOLATION LEVEL READ COMMITTED",
			"SELECT 1; ROLLBACK TO a",
		},
		"recovers": {"ROLLBACK TO a", "-- undo\n rollback work to savepoint a; RELEASE a"},
		"refused": {
			"commit", " /* x */ END", "ABORT", "BEGIN IMMEDIATE", "start transaction", "ROLLBACK", "ROLLBACK AND CHAIN",
			"PREPARE TRANSACTION 'a'", `SELECT $1, a$b$, '\'; COMMIT`, "ROLLBACK TO a; COMMIT",
			"CREATE TRIGGER t AFTER INSERT ON a BEGIN SELECT 1; END; END",
			"SET TRANSACTION READ ONLY", "SET TRANSACTION ISOLATION LEVEL READ COMMITTED, READ ONLY",
		},
	})
	wantVerdicts(t, mysql, map[string][]string{
		"allowed":  {"# rollback to the old price\nSELECT 1", `SELECT 'a\'; commit', "b\"; end"`, "SET @a = 'autocommit'", "'"},
		"recovers": {"# undo\nROLLBACK TO a"},
		"refused":  {"XA END 'a'", "SET @@session.autocommit = 0", "SELECT $a$; COMMIT", "SET SESSION TRANSACTION READ ONLY"},
	})
}

func wantVerdicts(t *testing.T, mysql bool, verdicts map[string][]string) {
	t.Helper()
	for want, queries := range verdicts {
		for _, query := range queries {
			got := "allowed"
			if does, err := inspect(query, mysql); err != nil {
				got = "refused"
			} else if does.recovers {
				got = "recovers"
			}
			if got != want {
				t.Errorf("%q: %s, want %s", query, got, want)
			}
		}
	}
}
