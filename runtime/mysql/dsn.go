package mysql

import (
	"cmp"
	"errors"
	"net"
	"net/url"
	"slices"
	"strings"

	"github.com/go-sql-driver/mysql"
)

// The parsers' own errors quote parts of the string.
var errInvalidDSN = errors.New("mysql: invalid connection string (not shown, as it may hold a password): " +
	"want user:password@tcp(host:port)/database, or mysql://user:password@host:port/database " +
	"with special characters percent-encoded, and only valid parameters of go-sql-driver/mysql")

func parse(dsn string) (_ *mysql.Config, err error) {
	defer func() {
		if recover() != nil { // the driver panics on the retired parameter "strict"
			err = errInvalidDSN
		}
	}()
	read := mysql.ParseDSN
	if strings.HasPrefix(dsn, "mysql://") || strings.HasPrefix(dsn, "mariadb://") {
		read = parseURL
	}
	config, err := read(dsn)
	// In a malformed DSN the driver takes the password for the network, and names
	// that when it dials.
	if err != nil || config.DBName == "" || !slices.Contains([]string{"tcp", "tcp4", "tcp6", "unix"}, config.Net) {
		return nil, errInvalidDSN
	}
	return config, nil
}

func parseURL(dsn string) (*mysql.Config, error) {
	u, err := url.Parse(dsn)
	// A later @ means that a character of the password has ended the host early.
	if err != nil || u.Hostname() == "" || strings.Contains(u.EscapedPath()+u.RawQuery+u.Fragment, "@") {
		return nil, errInvalidDSN
	}
	addr := net.JoinHostPort(u.Hostname(), cmp.Or(u.Port(), "3306"))
	config, err := mysql.ParseDSN("tcp(" + addr + ")" + u.EscapedPath() + "?" + strings.ReplaceAll(u.RawQuery, "/", "%2F"))
	if err != nil {
		return nil, err
	}
	config.User = u.User.Username()
	config.Passwd, _ = u.User.Password()
	return config, nil
}
