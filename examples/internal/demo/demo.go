// Package demo is the set-up that the small examples share: services in one
// process, on a broker in memory, each with a temporary SQLite database.
package demo

import (
	"context"
	"errors"
	"log"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"
	"time"

	"github.com/matsgen/matsgen/runtime/driver"
	"github.com/matsgen/matsgen/runtime/mats"
	"github.com/matsgen/matsgen/runtime/memory"
	"github.com/matsgen/matsgen/runtime/sqlite"
)

// patience ends an example that hangs. A working one needs about a second.
const patience = 2 * time.Minute

// System is a broker and the services on it.
type System struct {
	dir    string
	broker driver.Broker
	stores map[string]*sqlite.Store
	nodes  []*mats.Node
}

// Run runs an example and cleans up. It ends the program on an error.
func Run(example func(context.Context, *System) error) {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	run(ctx, example)
}

// Serve is like Run, for an example that goes on until it is interrupted.
func Serve(example func(context.Context, *System) error) {
	ctx, cancel := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer cancel()
	run(ctx, example)
}

func run(ctx context.Context, example func(context.Context, *System) error) {
	dir := must(os.MkdirTemp("", "matsgen-example"))
	sys := &System{dir: dir, broker: memory.New(), stores: map[string]*sqlite.Store{}}
	err := example(ctx, sys)
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), patience)
	for _, node := range sys.nodes {
		err = errors.Join(err, node.Stop(ctx))
	}
	cancel()
	for _, store := range sys.stores {
		err = errors.Join(err, store.Close())
	}
	if err := errors.Join(err, os.RemoveAll(dir)); err != nil {
		log.Fatal(err)
	}
}

// Node returns a new replica of a service. The first one creates the service's
// database, with the given tables.
func (sys *System) Node(app string, tables ...string) *mats.Node {
	if sys.stores[app] == nil {
		sys.stores[app] = must(sqlite.Open(filepath.Join(sys.dir, app+".db")))
		for _, table := range tables {
			sys.stores[app].DB().MustExec(table)
		}
	}
	node := must(mats.New(mats.Config{App: app, Broker: sys.broker, Store: sys.stores[app]}))
	sys.nodes = append(sys.nodes, node)
	return node
}

// Lines runs a query for one column of text on a service's database.
func (sys *System) Lines(ctx context.Context, app, query string) (lines []string, err error) {
	err = sys.stores[app].DB().SelectContext(ctx, &lines, query)
	return lines, err
}

// Start starts nodes.
func Start(ctx context.Context, nodes ...*mats.Node) error {
	for _, node := range nodes {
		if err := node.Start(ctx); err != nil {
			return err
		}
	}
	return nil
}

// News lets stages tell the main program how far a flow has come. It needs room
// for all that is told before the program reads it.
type News chan string

// Tell passes on a line if the stage commits. Printing it in the stage would
// also show the runs that were rolled back.
func (n News) Tell(s *mats.Stage, line string) {
	s.AfterCommit(func(context.Context) error {
		n <- line
		return nil
	})
}

// Next waits for a line.
func (n News) Next(ctx context.Context) string {
	select {
	case line := <-n:
		return line
	case <-ctx.Done():
		return "no news: " + ctx.Err().Error()
	}
}

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}
