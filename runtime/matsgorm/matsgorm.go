// Package matsgorm runs GORM in the transaction of a stage, or of Transact. It does not
// import GORM, so that matsgen does not bring GORM into every module that uses it.
package matsgorm

import (
	"context"
	"database/sql"
	"fmt"
	"reflect"

	"github.com/matsgen/matsgen/runtime/mats"
)

// Tx returns a session of db, a *gorm.DB, whose statements run in tx. It keeps db's
// settings and plugins. The session's Transaction method makes a savepoint.
func Tx[DB interface{ WithContext(context.Context) DB }](ctx context.Context, db DB, tx mats.Tx) DB {
	session := db.WithContext(ctx) // It has its own copies of both structs.
	for _, holder := range []string{"Statement", "Config"} {
		pool := field(field(reflect.ValueOf(session), holder), "ConnPool")
		if !pool.CanSet() {
			panic(fmt.Sprintf("matsgorm: Tx needs a *gorm.DB, and got a %T", db))
		}
		pool.Set(reflect.ValueOf(&connPool{tx, ctx}))
	}
	return session
}

func field(pointer reflect.Value, name string) reflect.Value {
	if v := reflect.Indirect(pointer); v.Kind() == reflect.Struct {
		return v.FieldByName(name)
	}
	return reflect.Value{}
}

// A connPool is a gorm.Tx, which GORM takes for a transaction that is open already.
type connPool struct {
	mats.Tx
	ctx context.Context
}

func (p *connPool) Commit() error   { return p.refuse("COMMIT") }
func (p *connPool) Rollback() error { return p.refuse("ROLLBACK") }

// refuse lets the transaction refuse the statement, since that spoils it even if the error is ignored.
func (p *connPool) refuse(statement string) error {
	_, err := p.ExecContext(p.ctx, statement)
	return err
}

// StmtContext serves a session with PrepareStmt, whose statements may have been prepared on
// the pool. database/sql has no method that tells their text.
func (p *connPool) StmtContext(ctx context.Context, stmt *sql.Stmt) *sql.Stmt {
	own, err := p.PrepareContext(ctx, field(reflect.ValueOf(stmt), "query").String())
	if err != nil {
		return failedStmt(err)
	}
	return own
}

// failedStmt returns a statement that fails with err. Only a Tx makes those, as it does for a
// context that has ended.
func failedStmt(err error) *sql.Stmt {
	ended, cancel := context.WithCancel(context.Background())
	cancel()
	return new(sql.Tx).StmtContext(endedWith{ended, err}, nil)
}

type endedWith struct {
	context.Context
	err error
}

func (c endedWith) Err() error { return c.err }
