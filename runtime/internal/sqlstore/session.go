package sqlstore

import (
	"context"
	sqldriver "database/sql/driver"
	"time"

	"github.com/jmoiron/sqlx"
)

// rollbackTimeout is how long a rollback may take before its connection is
// dropped, which has the same effect.
const rollbackTimeout = time.Second

// A session is a connection taken from the pool, used by one goroutine at a time.
type session struct {
	conn  *sqlx.Conn
	taken time.Time
	// began is no later than the start of the open transaction, or zero if none is.
	began time.Time
	// expiry runs while the gate keeps the session.
	expiry *time.Timer
}

func (s *Store) connect(ctx context.Context) (*session, error) {
	conn, err := s.db.Connx(ctx)
	if err != nil {
		return nil, err
	}
	return &session{conn: conn, taken: time.Now()}, nil
}

func (s *session) inTx() bool { return !s.began.IsZero() }

func (s *session) exec(ctx context.Context, statement string) error {
	_, err := s.conn.ExecContext(ctx, statement)
	return err
}

// rollback ends the open transaction, if any. It returns the session, or nil if
// it had to drop the connection.
func (s *session) rollback() *session {
	if !s.inTx() {
		return s
	}
	ctx, cancel := context.WithTimeout(context.Background(), rollbackTimeout)
	defer cancel()
	if s.exec(ctx, "ROLLBACK") != nil {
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

// drop closes the connection for good, whatever state it is in.
func (s *session) drop() {
	_ = s.conn.Raw(func(any) error { return sqldriver.ErrBadConn }) // the one way to tell database/sql
}
