package main

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/jmoiron/sqlx"
	"golang.org/x/sync/errgroup"

	"github.com/matsgen/matsgen/internal/testserver"
)

// A lab is the private servers, on which it runs jobs in child processes.
type lab struct {
	options
	broker   brokerServer
	postgres *testserver.PostgresServer
	admin    *sqlx.DB
	about    string // the servers and the machine
	runs     atomic.Int64
}

// A brokerServer is a lab's RabbitMQ or NATS.
type brokerServer interface {
	// assign gives a job the server's URL.
	assign(*job)
	describe() (string, error)
	deleteQueues(context.Context) error
	Close()
}

func startLab(ctx context.Context, o options) (*lab, error) {
	l := &lab{options: o}
	var group errgroup.Group
	group.Go(func() (err error) {
		if o.nats {
			l.broker, err = startNATS(ctx, o.defaultSync)
		} else {
			l.broker, err = startRabbit(ctx)
		}
		return err
	})
	group.Go(func() (err error) {
		if l.postgres, err = testserver.StartPostgres(ctx); err == nil {
			l.admin, err = sqlx.Open("pgx", l.postgres.URL())
		}
		return err
	})
	if err := group.Wait(); err != nil {
		l.close()
		return nil, err
	}
	return l, nil
}

func (l *lab) close() {
	if l.admin != nil {
		l.admin.Close()
	}
	if l.postgres != nil {
		l.postgres.Close()
	}
	if l.broker != nil {
		l.broker.Close()
	}
}

func (l *lab) describe(ctx context.Context) (string, error) {
	broker, err := l.broker.describe()
	if err != nil {
		return "", err
	}
	var postgres string
	if err := l.admin.GetContext(ctx, &postgres, `SELECT split_part(current_setting('server_version'), ' ', 1)`); err != nil {
		return "", err
	}
	cpu := cmp.Or(procValue("/proc/cpuinfo", "model name"), runtime.GOARCH)
	return fmt.Sprintf("%s, PostgreSQL %s, %s; %d cores of %s",
		broker, postgres, runtime.Version(), runtime.NumCPU(), cpu), nil
}

// run runs a job, and then removes its queues and databases.
func (l *lab) run(ctx context.Context, j job) (result, error) {
	r, err := l.spawn(ctx, j)
	if ctx.Err() != nil {
		return r, context.Cause(ctx)
	}
	return r, errors.Join(err, l.clear(ctx))
}

var complaint = regexp.MustCompile(`(?m)^.*(WARN|ERROR).*$`)

func (l *lab) spawn(ctx context.Context, j job) (r result, err error) {
	j.Run = fmt.Sprintf("run%d", l.runs.Add(1))
	j.Postgres, j.Window = l.postgres.URL(), l.window
	l.broker.assign(&j)
	name := cmp.Or(j.Variant, j.Case)
	if l.cpuProfile != "" {
		j.CPUProfile = l.cpuProfile + "." + name + ".pprof"
	}
	text, err := json.Marshal(j)
	if err != nil {
		return r, err
	}
	self, err := os.Executable()
	if err != nil {
		return r, err
	}
	ctx, cancel := context.WithTimeout(ctx, j.timeLimit()+10*time.Second)
	defer cancel()
	cmd := exec.CommandContext(ctx, self)
	// DBOS's variables could connect it to its makers' service.
	cmd.Env = slices.DeleteFunc(os.Environ(), func(v string) bool { return strings.HasPrefix(v, "DBOS") })
	cmd.Env = append(cmd.Env, jobVariable+"="+string(text))
	var log bytes.Buffer
	cmd.Stderr = &log
	out, err := cmd.Output()
	if err != nil {
		return r, fmt.Errorf("%s: %w\n%s", name, err, log.Bytes()[max(0, log.Len()-4096):])
	}
	if lines := complaint.FindAll(log.Bytes(), -1); lines != nil {
		fmt.Fprintf(os.Stderr, "%s logged %d warnings or errors, first: %s\n", name, len(lines), lines[0])
	}
	err = json.Unmarshal(out, &r)
	return r, err
}

func (l *lab) clear(ctx context.Context) error {
	var group errgroup.Group
	group.Go(func() error { return l.broker.deleteQueues(ctx) })
	group.Go(func() error { return l.dropDatabases(ctx) })
	return group.Wait()
}

// dropDatabases forces a checkpoint too, so no run inherits another's writes.
func (l *lab) dropDatabases(ctx context.Context) error {
	var names []string
	if err := l.admin.SelectContext(ctx, &names, `SELECT datname FROM pg_database WHERE datname LIKE 'run%'`); err != nil {
		return err
	}
	var group errgroup.Group
	for _, name := range names {
		group.Go(func() error {
			_, err := l.admin.ExecContext(ctx, `DROP DATABASE `+name+` WITH (FORCE)`)
			return err
		})
	}
	return group.Wait()
}
