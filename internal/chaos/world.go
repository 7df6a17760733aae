package main

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"maps"
	"net/url"
	"path/filepath"
	"slices"
	"strings"
	"time"

	_ "github.com/jackc/pgx/v5/stdlib" // the driver "pgx"
	"github.com/jmoiron/sqlx"

	"github.com/matsgen/matsgen/internal/chaos/workload"
	"github.com/matsgen/matsgen/internal/testserver"
	"github.com/matsgen/matsgen/runtime/admin"
	"github.com/matsgen/matsgen/runtime/mats"
)

// batches has an entry for each replica of a service: one keeps the default.
var batches = []int{1, 16}

var quiet = slog.New(slog.DiscardHandler)

// A world is the servers and the services of one run.
type world struct {
	out   io.Writer
	abort func(error)
	began time.Time // when the load did

	broker    broker
	postgres  *testserver.PostgresServer
	pooler    *testserver.PgBouncer // nil unless the replicas go through one
	databases map[string]*sqlx.DB   // by service, past the proxies
	replicas  []*replica
	proxies   []*testserver.Proxy
	attempts  attemptLog

	// These reach the broker past the proxies.
	admin  *admin.Client
	caller *mats.Node
	probe  *probe
}

// start returns once every replica is at work. Call close even if it fails.
func (w *world) start(ctx context.Context, o options, logs string) (err error) {
	if err := w.broker.start(ctx); err != nil {
		return err
	}
	if w.postgres, err = testserver.StartPostgres(ctx); err != nil {
		return err
	}
	if o.pgbouncer {
		// By default it would shun a database that it had found down for 15 seconds.
		if w.pooler, err = testserver.StartPgBouncer(ctx, w.postgres.Addr(), "server_login_retry = 1"); err != nil {
			return err
		}
		go func() {
			if err := w.pooler.Wait(); err != nil {
				w.abort(err)
			}
		}()
	}
	w.attempts = attemptLog(filepath.Join(logs, "attempts.log"))
	w.databases = map[string]*sqlx.DB{}
	for _, service := range slices.Sorted(maps.Keys(workload.Services)) {
		var guest string
		if o.shared && service == workload.Clearing {
			continue
		} else if o.shared && service == workload.Bank {
			guest = workload.Clearing
		}
		url, err := w.addDatabase(ctx, service)
		if err != nil {
			return err
		}
		for i := range batches {
			r := &replica{name: fmt.Sprintf("%s-%d", service, i+1), commit: commitOnWire(o.pgbouncer), abort: w.abort}
			r.log = filepath.Join(logs, r.name+".log")
			r.config = replicaConfig{
				Broker: o.broker.name(), Service: service, Guest: guest, AtLeastOnce: o.atLeastOnce, Batch: batches[i],
				Window: o.window, Backlog: len(o.operations) > 0, Attempts: w.attempts, FalseFailures: o.falseFailures,
			}
			if err := w.connect(r, url); err != nil {
				return err
			}
			w.replicas = append(w.replicas, r)
		}
	}
	// The tellers go last, so that no event is published before its subscriptions exist.
	tellers := slices.IndexFunc(w.replicas, func(r *replica) bool { return r.config.Service == workload.Teller })
	for _, group := range [][]*replica{w.replicas[:tellers], w.replicas[tellers:]} {
		for _, r := range group {
			if err := r.start(); err != nil {
				return err
			}
		}
		for _, r := range group {
			if err := r.awaitStarted(ctx); err != nil {
				return err
			}
		}
	}
	w.began = time.Now()
	return w.startClients(ctx, o.stall)
}

// startClients connects the operator's client and the probe's caller.
func (w *world) startClients(ctx context.Context, stall time.Duration) (err error) {
	broker := w.broker.driver(w.broker.urls())
	if w.admin, err = admin.Connect(ctx, admin.Config{Broker: broker, Logger: quiet}); err != nil {
		return err
	}
	if w.caller, err = mats.New(mats.Config{App: "caller", Broker: broker, Logger: quiet}); err != nil {
		return err
	}
	endpoint := workload.NewClearingClient(w.caller).Probe
	w.probe = &probe{limit: stall, call: func(ctx context.Context) error {
		_, err := endpoint.Call(ctx, workload.Ping{})
		return err
	}}
	return w.caller.Start(ctx)
}

// closeClients may be called again.
func (w *world) closeClients() {
	ctx, cancel := context.WithTimeout(context.Background(), 10*time.Second)
	defer cancel()
	// Their queues go with the broker in any case.
	if w.admin != nil {
		_ = w.admin.Close(ctx)
	}
	if w.caller != nil {
		_ = w.caller.Stop(ctx)
	}
	w.admin, w.caller = nil, nil
}

func (w *world) addDatabase(ctx context.Context, service string) (url string, err error) {
	if url, err = w.postgres.NewDatabase(ctx); err != nil {
		return "", err
	}
	db, err := sqlx.Open("pgx", url)
	if err != nil {
		return "", err
	}
	w.databases[service] = db
	return url, workload.CreateTables(ctx, db)
}

// connect gives a replica proxies of its own, so that a fault can single it out.
func (w *world) connect(r *replica, databaseURL string) error {
	via := func(to peer, address string) (string, error) {
		u, err := url.Parse(address)
		if err != nil {
			return "", err
		}
		proxy, err := testserver.NewProxy(u.Host)
		if err != nil {
			return "", err
		}
		w.proxies = append(w.proxies, proxy)
		r.proxies[to] = append(r.proxies[to], proxy)
		u.Host = proxy.Addr()
		return u.String(), nil
	}
	for _, direct := range w.broker.urls() {
		proxied, err := via(toBroker, direct)
		if err != nil {
			return err
		}
		r.config.BrokerURLs = append(r.config.BrokerURLs, proxied)
	}
	if w.pooler != nil {
		databaseURL = strings.Replace(databaseURL, w.postgres.Addr(), w.pooler.Addr(), 1)
	}
	var err error
	r.config.Database, err = via(toDatabase, databaseURL)
	return err
}

func (w *world) close() {
	w.closeClients()
	for _, r := range w.replicas {
		r.kill()
	}
	for _, proxy := range w.proxies {
		proxy.Close()
	}
	for _, db := range w.databases {
		db.Close()
	}
	if w.pooler != nil {
		w.pooler.Close()
	}
	if w.postgres != nil {
		w.postgres.Close()
	}
	w.broker.close()
}

func (w *world) logf(format string, args ...any) {
	fmt.Fprintf(w.out, "%6.1fs %s\n", time.Since(w.began).Seconds(), fmt.Sprintf(format, args...))
}

// outbox counts a service's rows. It is for pacing and for -steady; the checker
// does not look at the runtime's tables.
func (w *world) outbox(ctx context.Context, service string) (rows int, err error) {
	err = w.databases[service].GetContext(ctx, &rows, `SELECT count(*) FROM mats_outbox`)
	return rows, err
}
