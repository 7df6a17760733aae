package mysql

import (
	"errors"
	"testing"
)

func TestParse(t *testing.T) {
	t.Parallel()
	for dsn, want := range map[string]string{
		"a:p/@:w@tcp(h:1)/db":                  "a:p/@:w@tcp(h:1)/db",
		"a@unix(/run/socket)/db":               "a@unix(/run/socket)/db",
		"mysql://a:p%2F%40@h:1/db?tls=true":    "a:p/@@tcp(h:1)/db?tls=true",
		"mariadb://[::1]/db?time_zone='Etc/A'": "tcp([::1]:3306)/db?time_zone=%27Etc%2FA%27",
	} {
		if config, err := parse(dsn); err != nil || config.FormatDSN() != want {
			t.Errorf("%s: got %+v, %v; want %s", dsn, config, err, want)
		}
	}
	for _, dsn := range []string{
		"", "a:secret/db", "a:secret@h/db", "a:secret@tcp(h)/", "a:secret@tcp(h)/db?parseTime=x", "postgres://a:secret@h/db",
		"mysql://a:%zzsecret@h/db", "mysql://a:1/secret@h/db", "mysql://a:1/b?secret@h/db", "mysql://a:secret@h", "mysql:///db",
		"a:secret@tcp(h)/db?strict=true",
	} {
		if _, err := Open(dsn); !errors.Is(err, errInvalidDSN) {
			t.Errorf("%q: got %v", dsn, err)
		}
	}
}
