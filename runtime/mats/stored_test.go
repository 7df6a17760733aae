package mats_test

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/matsgen/matsgen/internal/testserver"
	"github.com/matsgen/matsgen/runtime/codegen"
	"github.com/matsgen/matsgen/runtime/driver"
	"github.com/matsgen/matsgen/runtime/mats"
	"github.com/matsgen/matsgen/runtime/memory"
	"github.com/matsgen/matsgen/runtime/mysql"
	"github.com/matsgen/matsgen/runtime/postgres"
	"github.com/matsgen/matsgen/runtime/sqlite"
)

var stores = map[string]func(*testing.T) closableStore{
	"sqlite":   func(t *testing.T) closableStore { return must(sqlite.Open(filepath.Join(t.TempDir(), "test.db"))) },
	"mysql":    func(t *testing.T) closableStore { return must(mysql.Open(testserver.MySQL(t))) },
	"postgres": func(t *testing.T) closableStore { return must(postgres.Open(testserver.Postgres(t))) },
}

func (f *fabric) restore(dump string) {
	for statement := range strings.SplitSeq(strings.TrimSuffix(string(must(os.ReadFile(dump))), ";\n"), ";\n") {
		must(f.store.DB().ExecContext(f.ctx, statement))
	}
}

// The files in testdata/v1 stand for what users have in their queues and
// databases. They are never edited: every later version must take them as they are.
func TestVersion1MessagesAndTablesStillWork(t *testing.T) {
	t.Parallel()
	for name, open := range stores {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := newFabric(t, memory.New(), open(t))
			f.prefix = "v1."
			f.restore("testdata/v1/" + name + ".sql")
			message := func(file, queue string, headers map[string]string) driver.Message {
				return driver.Message{To: driver.Queue{Name: queue}, Headers: headers, Body: must(os.ReadFile("testdata/v1/" + file + ".msg"))}
			}
			f.publish(
				message("already-handled", "T.done", nil),
				message("compressed", "T.done", nil),
				message("request", "T.top", nil),
				message("nested-request", "T.leaf", map[string]string{"mats-attempts": "2"}),
				message("reply", "T.top:Back", map[string]string{"mats-attempts": "6", "mats-reason": "error", "mats-stage": "T.top:Back"}),
				message("failure", "T.top:Back", nil),
			)

			node := f.node()
			hostFunc(node, "T.leaf", shout)
			hostRelay(node, "T.top", "T.leaf")
			finish := func(ctx context.Context, f *textFlow, text string) (mats.Outcome, error) {
				outcome, _ := codegen.EndOutcome(f.Stage)
				return outcome, note(ctx, f.Tx(), fmt.Sprintf("%s %s %.16s %d", f.TraceID(), f.State, text, len(text)))
			}
			hostSteps(node, "T.done", step("", finish).Catch(
				func(_ noStages, ctx context.Context, f *textFlow, failure *mats.Failure) (mats.Outcome, error) {
					return finish(ctx, f, failure.Error())
				}))
			f.start(node)
			f.wantNotes("T.top",
				"sample[1] ticket blåbær[BLÅBÆR] 18",
				"sample[2] ticket outer[INNER] 12",
				"sample[3] ticket kept[ANSWER] 12",
				"sample[4] ticket empty: nothing t 23",
				"sample[5] compressed zzzzzzzzzzzzzzzz 20000",
				"sample[7] outbox row 3")
		})
	}
}
