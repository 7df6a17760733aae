package database_test

import (
	"context"
	"errors"
	"log/slog"
	"path/filepath"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/uuid"

	"github.com/matsgen/matsgen/runtime/driver"
	"github.com/matsgen/matsgen/runtime/internal/database"
	"github.com/matsgen/matsgen/runtime/internal/flow"
	"github.com/matsgen/matsgen/runtime/internal/lifecycle"
	"github.com/matsgen/matsgen/runtime/internal/outage"
	"github.com/matsgen/matsgen/runtime/sqlite"
)

var (
	logger = slog.New(slog.DiscardHandler)
	now    = time.Unix(1_000_000, 0)
	key    = driver.InboxKey{Stage: "stage", MessageID: uuid.New()}
)

type stoppedClock struct{ driver.Clock }

func (stoppedClock) Now() time.Time { return now }

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func open(t *testing.T, store driver.Store) database.Database {
	db := database.New(database.Config{
		Store: store, Prefix: "p.", Clock: stoppedClock{}, Logger: logger, Life: lifecycle.New(), Tracker: outage.NewTracker(logger, "database"),
	})
	check(t, db.Migrate(t.Context()))
	return db
}

func openFile(t *testing.T) (database.Database, *sqlite.Store) {
	file, err := sqlite.Open(filepath.Join(t.TempDir(), "db"))
	check(t, err)
	t.Cleanup(func() { _ = file.Close() })
	return open(t, driver.StoreOf(file)), file
}

func TestOnlyAStoreRemembersAndHoldsRetries(t *testing.T) {
	stored, _ := openFile(t)
	for hasStore, db := range map[bool]database.Database{true: stored, false: open(t, nil)} {
		if _, err := db.Store(); errors.Is(err, database.ErrNone) == hasStore || db.CountsRuns() != hasStore {
			t.Errorf("store: %t; Store gave %v, and CountsRuns %t", hasStore, err, db.CountsRuns())
		}
		check(t, db.CheckWrites(t.Context(), key))
		check(t, db.Begin(now).Commit(t.Context(), driver.Changes{At: now, Inbox: []driver.InboxKey{key}}, false))
		if seen, err := db.Seen(t.Context(), key); seen != hasStore || err != nil {
			t.Errorf("store: %t; Seen gave %t, %v", hasStore, seen, err)
		}
		due, inBroker := db.Delay(time.Second)
		if due.Equal(now.Add(time.Second)) != hasStore || (inBroker == time.Second) == hasStore {
			t.Errorf("store: %t; Delay gave %v, %v", hasStore, due, inBroker)
		}
		if count, err := db.Retries(time.Second); (count != nil) != hasStore || err != nil {
			t.Errorf("store: %t; Retries gave %v, %v", hasStore, count, err)
		}

		settings := db.Settings()
		_, err := settings.SwapSetting(t.Context(), "p.", "name", "", "value")
		check(t, err)
		if got, err := settings.Settings(t.Context(), "p.", "name"); got["name"] != "value" {
			t.Errorf("store: %t; the settings are %v, %v", hasStore, got, err)
		}
	}
}

func TestRetriesAreCountedByStage(t *testing.T) {
	db, _ := openFile(t)
	var rows []driver.OutboxRow
	for queue, after := range map[string]time.Duration{"A.a": time.Second, flow.InteractiveQueue("A.a"): time.Hour, "A.later": 2 * time.Hour} {
		retry := driver.Message{To: driver.Queue{Name: queue}, Headers: flow.WithAttempts(nil, 1), Body: []byte("{}")}
		rows = append(rows, driver.OutboxRow{ID: uuid.New(), Fabric: "p.", Due: now.Add(after), Message: retry})
	}
	check(t, db.Begin(now).Commit(t.Context(), driver.Changes{Outbox: rows}, false))
	if count, err := db.Retries(time.Hour); err != nil || len(count.ByStage) != 1 || count.ByStage["A.a"] != 2 {
		t.Errorf("got %+v, %v", count, err)
	}
}

func TestHealthTellsOfAUseThatFailed(t *testing.T) {
	db, file := openFile(t)
	check(t, db.Health())
	check(t, file.Close())
	if _, err := db.Seen(t.Context(), key); err == nil || db.Health() == nil {
		t.Errorf("Seen gave %v, and Health %v", err, db.Health())
	}
}

func TestRetryOutlastsOnlyAnOutage(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		denied := errors.New("permission denied")
		results := []error{driver.ErrUnavailable, driver.ErrConflict, denied, nil}
		err := database.Retry(t.Context(), outage.NewTracker(logger, "database"), func(context.Context) (err error) {
			err, results = results[0], results[1:]
			return err
		})
		if !errors.Is(err, denied) {
			t.Errorf("got %v", err)
		}
	})
}
