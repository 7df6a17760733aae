package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net/url"
	"os"
	"runtime/pprof"
	"slices"
	"time"

	_ "github.com/jackc/pgx/v5/stdlib"
	"github.com/jmoiron/sqlx"

	"github.com/matsgen/matsgen/runtime/mats"
)

const jobVariable = "MATSGEN_BENCHMARK_JOB"

// A job is one run of a variant or a case. It has a process to itself, whose
// end closes whatever the job has opened.
type job struct {
	Variant  string
	Settings settings
	Solo     bool // also time one flow at a time
	Case     string
	Shrink   int // if set, divides the sizes of the keyed cases

	Run          string // starts the name of each queue and database
	Rabbit, NATS string // one of them is set
	Postgres     string
	Window       time.Duration
	CPUProfile   string
}

func (j job) timeLimit() time.Duration { return 3*time.Minute + 60*j.Window }

func (j job) size(full int) int { return full / max(j.Shrink, 1) }

type result struct {
	Loaded, Solo sample // of a variant
	Text         string // of a case
}

// serveIfChild does the job that this process was started for, if any, and exits.
func serveIfChild() {
	text := os.Getenv(jobVariable)
	if text == "" {
		return
	}
	if err := serve(text); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	os.Exit(0)
}

func serve(text string) error {
	e := &env{driver: driver{order: sampleOrder(bodySize), steps: orderSteps}}
	if err := json.Unmarshal([]byte(text), &e.job); err != nil {
		return err
	}
	// Never cancelled on success: the peers would log that as a fault.
	ctx, fail := context.WithCancelCause(context.Background())
	e.fail = fail
	time.AfterFunc(e.timeLimit(), func() { fail(errors.New("the run took too long")) })

	var r result
	var err error
	if e.Case != "" {
		r.Text, err = cases[slices.IndexFunc(cases, func(c benchCase) bool { return c.name == e.Case })].run(ctx, e)
	} else {
		r, err = e.runVariant(ctx)
	}
	if err != nil {
		return err
	}
	return json.NewEncoder(os.Stdout).Encode(r)
}

// An env is what a job works with.
type env struct {
	job
	driver
	fail    func(error)  // ends the job from a goroutine
	effects []*sqlx.DB   // every database that has the table
	nodes   []*mats.Node // of the order flow
	logger  *slog.Logger // of the nodes, or nil
}

func (e *env) runVariant(ctx context.Context) (result, error) {
	start, err := variantNamed(e.Variant).setUp(ctx, e)
	if err != nil {
		return result{}, err
	}
	return e.timeFlow(ctx, e.awaited(start), e.Settings[inFlight])
}

// timeFlow measures a flow with n in flight, then perhaps alone, and checks its effects.
func (e *env) timeFlow(ctx context.Context, run flow, n int) (r result, err error) {
	began := time.Now()
	if r.Loaded, err = e.loaded(ctx, run, n); err != nil {
		return r, err
	}
	// Work that the broker has put off counts against the rate, and must not slow the flows that follow.
	busy := time.Since(began)
	if err := e.transport().awaitAcks(ctx, e.Run); err != nil {
		return r, err
	}
	r.Loaded.Flows *= busy.Seconds() / time.Since(began).Seconds()
	if e.Solo {
		if r.Solo, err = e.measure(ctx, run, 1, e.Window/4); err != nil {
			return r, err
		}
	}
	return r, e.check(ctx)
}

// loaded measures throughput, under the profiler if it was asked for.
func (e *env) loaded(ctx context.Context, run flow, n int) (sample, error) {
	if e.CPUProfile != "" {
		file, err := os.Create(e.CPUProfile)
		if err != nil {
			return sample{}, err
		}
		defer file.Close()
		if err := pprof.StartCPUProfile(file); err != nil {
			return sample{}, err
		}
		defer pprof.StopCPUProfile()
	}
	return e.measure(ctx, run, n, e.Window)
}

// check fails unless every step of every flow took effect exactly once.
func (e *env) check(ctx context.Context) error {
	count := e.started.Load()
	want := count * int64(e.steps)
	if len(e.effects) == 0 {
		if ran := e.ran.Load(); ran != want {
			return fmt.Errorf("%d flows ran %d stages, not %d", count, ran, want)
		}
		return nil
	}
	if err := awaitRows(ctx, e.effects, want); err != nil {
		return err
	}
	return checkRows(ctx, e.effects, count, e.steps)
}

// addEffects creates the table that the stages write, for check to read.
func (e *env) addEffects(ctx context.Context, db *sqlx.DB) error {
	e.effects = append(e.effects, db)
	_, err := db.ExecContext(ctx, createEffects)
	return err
}

// newPostgres creates a database with the effects table, and returns its URL.
func (e *env) newPostgres(ctx context.Context) (*url.URL, error) {
	admin, err := sqlx.Open("pgx", e.Postgres)
	if err != nil {
		return nil, err
	}
	defer admin.Close()
	name := fmt.Sprintf("%s_%d", e.Run, len(e.effects))
	if _, err := admin.ExecContext(ctx, `CREATE DATABASE `+name); err != nil {
		return nil, err
	}
	address, err := url.Parse(e.Postgres)
	if err != nil {
		return nil, err
	}
	address.Path = name
	db, err := sqlx.Open("pgx", address.String())
	if err != nil {
		return nil, err
	}
	if isTypical(e.Variant) {
		if _, err := db.ExecContext(ctx, createAccounts); err != nil {
			return nil, err
		}
	}
	return address, e.addEffects(ctx, db)
}

// queue names the queue of one step, for the variants that name their own.
// The name has no dot, which a JetStream stream may not have.
func (e *env) queue(step int) string { return fmt.Sprintf("%s-step%d", e.Run, step) }
