package testserver

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
)

// ErrNotInstalled reports that a server's binaries were not found.
var ErrNotInstalled = errors.New("not installed")

// rabbitInstall is a RabbitMQ and the Erlang it runs on.
type rabbitInstall struct {
	scripts string // holds rabbitmq-server and rabbitmqctl
	erlang  string // holds erl and epmd
}

func findRabbit() (rabbitInstall, error) {
	if named := os.Getenv("MATSGEN_RABBITMQ_SERVER"); named != "" {
		install, err := rabbitAt(named)
		if err != nil {
			// Not ErrNotInstalled: a typo must not turn into skipped tests.
			return install, fmt.Errorf("MATSGEN_RABBITMQ_SERVER: %w", err)
		}
		return install, nil
	}
	for _, server := range []string{
		"rabbitmq-server",
		"/usr/lib/rabbitmq/bin/rabbitmq-server",
		"/opt/homebrew/sbin/rabbitmq-server",
		"/usr/local/sbin/rabbitmq-server",
	} {
		if install, err := rabbitAt(server); err == nil {
			return install, nil
		}
	}
	return rabbitInstall{}, fmt.Errorf("RabbitMQ is %w (Debian: rabbitmq-server, Homebrew: rabbitmq)", ErrNotInstalled)
}

// rabbitAt looks past packagers' wrappers, which switch to the user and the
// directories of the system's own broker.
func rabbitAt(server string) (rabbitInstall, error) {
	dir, err := realDir(server)
	if err != nil {
		return rabbitInstall{}, err
	}
	for _, scripts := range []string{dir, filepath.Join(dir, "../lib/rabbitmq/bin")} {
		if _, err := os.Stat(filepath.Join(scripts, "rabbitmq-env")); err != nil {
			continue
		}
		// RabbitMQ is particular about its Erlang, so prefer the one in its own prefix.
		erl, err := exec.LookPath(filepath.Join(scripts, "../../../bin/erl"))
		if err != nil {
			erl, err = exec.LookPath("erl")
		}
		return rabbitInstall{scripts: scripts, erlang: filepath.Dir(erl)}, err
	}
	return rabbitInstall{}, fmt.Errorf("%s is not part of a RabbitMQ installation", server)
}

// findPostgres returns the directory that holds initdb and postgres.
func findPostgres() (string, error) {
	candidates := []string{"postgres"}
	for _, pattern := range []string{
		"/usr/lib/postgresql/*/bin/postgres",
		"/usr/pgsql-*/bin/postgres",
		"/opt/homebrew/opt/postgresql*/bin/postgres",
		"/usr/local/opt/postgresql*/bin/postgres",
	} {
		versions, _ := filepath.Glob(pattern) // fails only on a malformed pattern
		if len(versions) > 0 {
			candidates = append(candidates, versions[len(versions)-1])
		}
	}
	for _, server := range candidates {
		if dir, err := realDir(server); err == nil {
			return dir, nil
		}
	}
	return "", fmt.Errorf("PostgreSQL is %w (Debian and Homebrew: postgresql)", ErrNotInstalled)
}

// realDir returns the directory a program is in once links are followed.
func realDir(program string) (string, error) {
	path, err := exec.LookPath(program)
	if err != nil {
		return "", err
	}
	if path, err = filepath.EvalSymlinks(path); err != nil {
		return "", err
	}
	return filepath.Abs(filepath.Dir(path))
}
