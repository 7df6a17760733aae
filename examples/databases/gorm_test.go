package databases

import (
	"context"
	"errors"
	"strings"
	"testing"

	gormmysql "gorm.io/driver/mysql"
	gormpostgres "gorm.io/driver/postgres"
	"gorm.io/gorm"
	"gorm.io/gorm/logger"

	"github.com/matsgen/matsgen/internal/testserver"
	"github.com/matsgen/matsgen/runtime/driver"
	"github.com/matsgen/matsgen/runtime/mats"
	"github.com/matsgen/matsgen/runtime/matsgorm"
	"github.com/matsgen/matsgen/runtime/mysql"
	"github.com/matsgen/matsgen/runtime/postgres"
)

func withGORM(t *testing.T, test func(*testing.T, driver.Database, *gorm.DB)) {
	t.Parallel()
	t.Run("postgres", func(t *testing.T) {
		t.Parallel()
		store := must(postgres.Open(testserver.Postgres(t)))
		t.Cleanup(func() { store.Close() })
		db, err := gorm.Open(gormpostgres.New(gormpostgres.Config{Conn: store.DB().DB}))
		check(t, err)
		db.Logger = logger.Discard
		test(t, store, db)
	})
	t.Run("mysql, prepared", func(t *testing.T) {
		t.Parallel()
		store := must(mysql.Open(testserver.MySQL(t)))
		t.Cleanup(func() { store.Close() })
		test(t, store, must(gorm.Open(gormmysql.New(gormmysql.Config{Conn: store.DB().DB}), &gorm.Config{PrepareStmt: true, Logger: logger.Discard})))
	})
}

func TestGORMRetryAndRollback(t *testing.T) {
	withGORM(t, func(t *testing.T, store driver.Database, db *gorm.DB) {
		testRetryAndRollback(t, store, gormShop{db}.buy)
	})
}

func TestGORMTransactionIsASavepoint(t *testing.T) {
	withGORM(t, func(t *testing.T, store driver.Database, db *gorm.DB) {
		add := func(db *gorm.DB, product string) error { return db.Create(&item{OrderID: 1, Product: product}).Error }
		check(t, start(t, store, buyWithPgx).Transact(t.Context(), func(ctx context.Context, tx mats.Tx) error {
			return matsgorm.Tx(ctx, db, tx).Transaction(func(db *gorm.DB) error {
				check(t, add(db, "cup"))
				if db.Transaction(func(db *gorm.DB) error { return errors.Join(add(db, "pot"), add(db, "cup")) }) == nil {
					t.Error("a key was inserted twice")
				}
				return add(db, "tea")
			})
		}))
		wantRows(t, store, "cup", "tea")
	})
}

func TestGORMCannotLeaveTheTransaction(t *testing.T) {
	withGORM(t, func(t *testing.T, store driver.Database, db *gorm.DB) {
		node := start(t, store, buyWithPgx)
		add := func(db *gorm.DB, product string) error {
			return db.Session(&gorm.Session{PrepareStmt: true}).Create(&item{OrderID: 1, Product: product}).Error
		}
		check(t, add(db.Session(&gorm.Session{SkipDefaultTransaction: true}), "cup")) // prepares the statement on the pool
		var kept *gorm.DB
		err := node.Transact(t.Context(), func(ctx context.Context, tx mats.Tx) error {
			kept = matsgorm.Tx(context.WithoutCancel(ctx), db, tx)
			check(t, add(kept, "pot"))
			kept.Commit()
			return nil
		})
		if err == nil || !strings.Contains(err.Error(), "COMMIT is refused") {
			t.Errorf("after a Commit, Transact returned %v", err)
		}
		kept.Error = nil
		if err := add(kept, "urn"); err == nil || !strings.Contains(err.Error(), "used after") {
			t.Errorf("a use after the end returned %v", err)
		}
		check(t, add(db, "tea"))
		wantRows(t, store, "cup", "tea")
	})
}
