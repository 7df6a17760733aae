package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"runtime"
	"runtime/metrics"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/matsgen/matsgen/internal/chaos/workload"
	"github.com/matsgen/matsgen/runtime/mats"
	"github.com/matsgen/matsgen/runtime/postgres"
)

// replicaVariable holds a replicaConfig as JSON, and makes this program a replica.
const replicaVariable = "MATSGEN_CHAOS_REPLICA"

type replicaConfig struct {
	Service string
	// Guest, if set, is another service on the same node.
	Guest       string
	Broker      string
	BrokerURLs  []string
	Database    string
	AtLeastOnce bool
	Batch       int
	Window      int
	// Backlog has a teller keep flows waiting for the slow stage.
	Backlog       bool
	Attempts      attemptLog
	FalseFailures bool
}

// A status is what a replica writes to its standard output, again and again.
type status struct {
	Trouble    string // from Node.Health
	Loading    bool   // still starting or cancelling flows
	Heap       uint64 // bytes that were live at the last collection
	RSS        int    // bytes, or 0 if unknown
	Goroutines int
}

// serveIfReplica does not return in a process that was started as a replica.
func serveIfReplica() {
	text, ok := os.LookupEnv(replicaVariable)
	if !ok {
		return
	}
	var config replicaConfig
	err := json.Unmarshal([]byte(text), &config)
	if err == nil {
		err = serve(config)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "replica:", err)
		os.Exit(1)
	}
	os.Exit(0)
}

func serve(config replicaConfig) error {
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	defer stop()
	loadCtx, endLoad := context.WithCancel(ctx)
	draining := make(chan struct{})
	go followParent(func() {
		endLoad()
		close(draining)
	})

	store, err := postgres.Open(config.Database)
	if err != nil {
		return err
	}
	b, err := newBroker(config.Broker, len(config.BrokerURLs))
	if err != nil {
		return err
	}
	node, err := mats.New(mats.Config{App: config.Service, Broker: b.driver(config.BrokerURLs), Store: store})
	if err != nil {
		return err
	}
	attempts, err := config.Attempts.interceptor()
	if err != nil {
		return err
	}
	node.Intercept(attempts)
	if config.FalseFailures {
		node.Intercept(falseFailures)
	}
	settings := workload.Settings{Batch: mats.Batch(config.Batch), Hurry: draining}
	if config.AtLeastOnce {
		settings.Options = append(settings.Options, mats.AtLeastOnce())
	}
	workload.Services[config.Service](node, settings)
	if config.Guest != "" {
		workload.Services[config.Guest](node, settings)
	}
	if err := node.Start(ctx); err != nil {
		if ctx.Err() != nil {
			return nil
		}
		return err
	}

	loading := startLoad(ctx, loadCtx, config, workload.NewLoad(node, store.DB()))
	for ctx.Err() == nil {
		if err := json.NewEncoder(os.Stdout).Encode(measure(node, loading.Load())); err != nil {
			return err
		}
		_ = sleep(ctx, 250*time.Millisecond)
	}

	stopCtx, cancel := context.WithTimeout(context.Background(), 10*time.Second)
	defer cancel()
	// Another fault may well keep the stages from finishing in time.
	if err := node.Stop(stopCtx); !errors.Is(err, context.DeadlineExceeded) {
		return err
	}
	return nil
}

// startLoad starts a replica's share of the load, which lasts as long as loadCtx.
func startLoad(ctx, loadCtx context.Context, config replicaConfig, load *workload.Load) (loading *atomic.Bool) {
	var parts sync.WaitGroup
	switch config.Service {
	case workload.Bank:
		parts.Go(func() { load.Cancel(loadCtx) })
	case workload.Teller:
		go load.Resend(ctx)
		go load.ResendKeyed(ctx)
		parts.Go(func() { load.Run(loadCtx, config.Window) })
		parts.Go(func() { load.RunKeyed(loadCtx) })
		if config.Backlog {
			parts.Go(func() { load.KeepBacklog(loadCtx) })
		}
	}
	loading = new(atomic.Bool)
	loading.Store(true)
	go func() {
		parts.Wait()
		loading.Store(false)
	}()
	return loading
}

// followParent ends the load at the first byte of standard input, and the
// process at its end, so that no replica outlives the run.
func followParent(endLoad func()) {
	_, _ = os.Stdin.Read(make([]byte, 1))
	endLoad()
	_, _ = io.Copy(io.Discard, os.Stdin)
	os.Exit(1)
}

func measure(node *mats.Node, loading bool) status {
	heap := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	metrics.Read(heap)
	s := status{Loading: loading, Heap: heap[0].Value.Uint64(), Goroutines: runtime.NumGoroutine()}
	var size, resident int
	statm, _ := os.ReadFile("/proc/self/statm")
	if _, err := fmt.Sscan(string(statm), &size, &resident); err == nil {
		s.RSS = resident * os.Getpagesize()
	}
	if err := node.Health(); err != nil {
		s.Trouble = err.Error()
	}
	return s
}
