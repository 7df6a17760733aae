package sqlstore

import (
	"context"
	"crypto/rand"
	sqldriver "database/sql/driver"
	"strings"
	"time"

	"github.com/jmoiron/sqlx"
)

// rollbackTimeout is how long a rollback may take before its connection is
// dropped, which has the same effect.
const rollbackTimeout = time.Second

// A session is a connection taken from the pool, used by one goroutine at a time.
type session struct {
	conn    *sqlx.Conn
	dialect *Dialect
	name    string // what SessionName stands for
	taken   time.Time
	// began is no later than the start of the open transaction, or zero if none is.
	began time.Time
	// expiry runs while the gate keeps the session.
	expiry *time.Timer
}

func (s *Store) connect(ctx context.Context) (*session, error) {
	conn, err := s.take(ctx)
	if err != nil {
		return nil, err
	}
	return &session{conn: conn, dialect: s.dialect, name: "mats-" + rand.Text(), taken: time.Now()}, nil
}

func (s *session) inTx() bool { return !s.began.IsZero() }

// exec runs statements of the dialect, until one fails.
func (s *session) exec(ctx context.Context, statements ...string) error {
	for _, statement := range statements {
		if _, err := s.conn.ExecContext(ctx, strings.ReplaceAll(statement, SessionName, s.name)); err != nil {
			return err
		}
	}
	return nil
}

// tag goes before the application's statements, so that Interrupt can find them.
// A connection id would cost a round trip, and be another's after a failover.
func (s *session) tag() string {
	if s.dialect.Interrupt == nil {
		return ""
	}
	return "/* " + s.name + " */ "
}

// rollback ends the open transaction, if any. It returns the session, or nil if
// it had to drop the connection.
func (s *session) rollback() *session {
	if !s.inTx() {
		return s
	}
	ctx, cancel := context.WithTimeout(context.Background(), rollbackTimeout)
	defer cancel()
	if s.exec(ctx, s.dialect.Rollback...) != nil {
		s.drop()
		return nil
	}
	s.began = time.Time{}
	return s
}

// close gives the connection back to the pool, outside any transaction.
func (s *session) close() {
	if s.rollback() != nil {
		s.conn.Close()
	}
}

func (s *session) drop() { drop(s.conn) }

// drop closes a connection for good, whatever state it is in.
func drop(conn *sqlx.Conn) {
	_ = conn.Raw(func(any) error { return sqldriver.ErrBadConn }) // the one way to tell database/sql
}
