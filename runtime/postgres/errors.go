package postgres

import (
	"errors"
	"io"
	"net"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/matsgen/matsgen/runtime/driver"
	"github.com/matsgen/matsgen/runtime/internal/sqlpool"
)

const uniqueViolation = "23505"

func classify(err error) error {
	if e, ok := errors.AsType[*pgconn.PgError](err); ok {
		return classifyAnswer(e)
	}
	_, network := errors.AsType[*net.OpError](err)
	_, lookup := errors.AsType[*net.DNSError](err)
	away := []error{
		io.EOF, io.ErrUnexpectedEOF, pgconn.ErrConnClosed,
		pgconn.ErrReadOnlyConnection, pgconn.ErrStandbyConnection, // from target_session_attrs, in a failover
	}
	if network || lookup || slices.ContainsFunc(away, func(e error) bool { return errors.Is(err, e) }) {
		return driver.ErrUnavailable
	}
	return nil
}

func classifyAnswer(e *pgconn.PgError) error {
	switch e.Code {
	case uniqueViolation:
		return sqlpool.ErrUniqueKey
	case "40001", // serialization_failure
		"40P01": // deadlock_detected
		return driver.ErrConflict
	case "25006", // read_only_sql_transaction
		"53000", // insufficient_resources
		"53100", // disk_full
		"53200", // out_of_memory
		"53300", // too_many_connections
		"57P01", // admin_shutdown
		"57P02", // crash_shutdown
		"57P03", // cannot_connect_now
		"57P05", // idle_session_timeout
		"58030": // io_error
		return driver.ErrUnavailable
	}
	// pgx counts on a statement that has been deallocated, or was prepared on another
	// of a pooler's connections. Only a new connection puts that right.
	if (e.Code == "26000" || e.Code == "42P05") && strings.Contains(e.Message, "stmtcache_") {
		return driver.ErrUnavailable
	}
	if strings.HasPrefix(e.Code, "22") || strings.HasPrefix(e.Code, "54") { // a data exception, or a limit of the server's
		return sqlpool.ErrBadValue
	}
	// Short of fatal, a connection exception is about a malformed statement or
	// another server.
	if strings.HasPrefix(e.Code, "08") && fatal(e) && !refusedByPooler(e) {
		return driver.ErrUnavailable
	}
	return nil
}

// isLockTimeout tells the end of a wait from a NOWAIT, which has the same code.
func isLockTimeout(err error) bool {
	e, ok := errors.AsType[*pgconn.PgError](err)
	return ok && e.Code == "55P03" && e.Routine == "ProcessInterrupts"
}

// refusedByPooler reports wrong credentials, which PgBouncer gives the code of a lost connection.
func refusedByPooler(e *pgconn.PgError) bool {
	return strings.HasSuffix(e.Message, "authentication failed") || strings.HasPrefix(e.Message, "no such ")
}

// fatal reports whether the server ended the session with this error.
func fatal(e *pgconn.PgError) bool {
	return e.SeverityUnlocalized != "ERROR" && e.Severity != "ERROR"
}
