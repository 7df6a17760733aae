package sqlpool

import (
	"context"
	sqldriver "database/sql/driver"
	"strings"
	"time"

	"github.com/jmoiron/sqlx"
)

// SessionName stands for a session's Name in the statements given to Exec.
const SessionName = "{session}"

// rollbackTimeout is how long a rollback may take before its connection is
// dropped, which has the same effect.
const rollbackTimeout = time.Second

// A Session is a connection taken from the pool, used by one goroutine at a time.
type Session struct {
	Conn *sqlx.Conn
	// Name is one that no other connection has.
	Name string
	// Began is no later than the start of the open transaction, or zero if none is.
	Began time.Time

	pool    *Pool
	taken   time.Time
	dropped bool
	pending *Pending
	// expiry runs while the gate keeps the session.
	expiry *time.Timer
}

// InTx reports whether a transaction is open.
func (s *Session) InTx() bool { return !s.Began.IsZero() }

// Begin sends a statement that opens a transaction. If that fails, it drops the
// connection, and the error wraps driver.ErrNotBegun.
func (s *Session) Begin(ctx context.Context, statement string) error {
	s.Began = time.Now()
	err := s.pool.sendFirst(ctx, func(ctx context.Context) error { return s.Exec(ctx, statement) })
	if err != nil {
		s.Drop()
	}
	return s.pool.NotBegun(err)
}

// Exec runs statements of a dialect, until one fails.
func (s *Session) Exec(ctx context.Context, statements ...string) error {
	for _, statement := range statements {
		if _, err := s.Conn.ExecContext(ctx, strings.ReplaceAll(statement, SessionName, s.Name)); err != nil {
			return err
		}
	}
	return nil
}

// Rollback ends the open transaction, if any, by dropping the connection if need be.
func (s *Session) Rollback() {
	if !s.InTx() {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), rollbackTimeout)
	defer cancel()
	if s.Exec(ctx, s.pool.dialect.Rollback...) != nil {
		s.Drop()
	}
	s.Began = time.Time{}
}

// Drop closes the connection for good, whatever state it is in.
func (s *Session) Drop() {
	s.dropped, s.Began = true, time.Time{}
	s.pool.drop(s.Conn)
}

// Dropped reports whether Drop has been called.
func (s *Session) Dropped() bool { return s.dropped }

// Release ends the use of a session from Acquire, even one that has been dropped.
func (s *Session) Release() { s.pool.gate.leave(s) }

// close gives the connection back to database/sql, outside any transaction.
func (s *Session) close() {
	s.Rollback()
	s.Conn.Close()
}

func (p *Pool) drop(conn *sqlx.Conn) {
	_ = conn.Raw(func(raw any) error {
		if disconnect := p.dialect.Disconnect; disconnect != nil {
			disconnect(raw)
		}
		return sqldriver.ErrBadConn // the one way to tell database/sql
	})
}
