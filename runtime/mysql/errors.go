package mysql

import (
	"errors"
	"net"
	"strings"

	"github.com/go-sql-driver/mysql"

	"github.com/matsgen/matsgen/runtime/driver"
	"github.com/matsgen/matsgen/runtime/internal/sqlpool"
)

const (
	unknownVariable = 1193
	accessDenied    = 1227
)

var errTemporaryTable = errors.New("grant this user SESSION_VARIABLES_ADMIN, so that the store can turn xa_detach_on_prepare " +
	"off for its connections, or turn it off for the server; then restart the service")

func classify(err error) error {
	switch number(err) {
	case 1020, // the row has changed since the snapshot
		1205, // lock wait timeout
		1213, // deadlock
		1412, // the table has changed since the snapshot
		1613, // XA rolled back: timeout
		1614, // XA rolled back: deadlock
		3101: // rolled back by group replication
		return driver.ErrConflict
	case 1399: // refused in this state of XA
		if strings.Contains(err.Error(), "ROLLBACK ONLY") { // a procedure has swallowed a deadlock
			return driver.ErrConflict
		}
	case 1021, // disk full
		1037, 1041, // out of memory
		1040, 1203, 1226, // too many connections, or another quota
		1053,                   // shutdown
		1158, 1159, 1160, 1161, // network
		1180, 1401, // failure during a commit
		1290, 1792, 1836, // read-only
		1927, // connection killed
		4031: // disconnected for being idle
		return driver.ErrUnavailable
	case 1062:
		return sqlpool.ErrUniqueKey
	case 1105, 1153, 1301, // larger than max_allowed_packet
		1300, 1366, // not valid text
		1406: // too long for its column
		return sqlpool.ErrBadValue
	case 4091:
		if strings.Contains(err.Error(), "xa_detach_on_prepare") { // MariaDB uses the number for something else
			return errTemporaryTable
		}
	}
	if errors.Is(err, mysql.ErrPktTooLarge) {
		return sqlpool.ErrBadValue
	}
	if _, network := errors.AsType[*net.OpError](err); network || errors.Is(err, mysql.ErrInvalidConn) {
		return driver.ErrUnavailable
	}
	return nil
}

// number returns the server's error number, or 0.
func number(err error) uint16 {
	if e, ok := errors.AsType[*mysql.MySQLError](err); ok {
		return e.Number
	}
	return 0
}
