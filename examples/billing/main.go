// Billing sells subscriptions. Each is one keyed flow, which renews monthly and retries a
// declined card, and which can be looked up and cancelled by the customer's name. Its only
// tables are the plans and the charges.
//
// It serves on a loopback port, plays two customers and exits. With -serve it stays:
//
//	curl -X POST   'localhost:8080/subscriptions/cleo?plan=basic'
//	curl -X PUT    'localhost:8080/subscriptions/cleo?plan=pro'
//	curl           'localhost:8080/subscriptions/cleo'
//	curl -X DELETE 'localhost:8080/subscriptions/cleo'
//
// Start reading at subscribe.go. The tests let months pass.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"net"
	"net/http"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"
	"time"

	"github.com/matsgen/matsgen/runtime/mats"
	"github.com/matsgen/matsgen/runtime/memory"
	"github.com/matsgen/matsgen/runtime/sqlite"
)

func main() {
	serve := flag.Bool("serve", false, "keep serving until interrupted, in place of the story")
	port := flag.Int("port", 8080, "the `port` on 127.0.0.1 for -serve")
	flag.Parse()

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	var err error
	if *serve {
		err = run(ctx, *port, keepServing)
	} else {
		err = run(ctx, 0, tellStory)
	}
	if stop(); err != nil {
		log.Fatal(err)
	}
}

// run serves, from a temporary database, until visit returns.
func run(ctx context.Context, port int, visit func(ctx context.Context, url string, p *provider) error) error {
	listener, err := net.Listen("tcp", fmt.Sprintf("127.0.0.1:%d", port))
	if err != nil {
		return err
	}
	defer listener.Close()
	dir, err := os.MkdirTemp("", "billing")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	store, err := sqlite.Open(filepath.Join(dir, "billing.db"))
	if err != nil {
		return err
	}
	defer store.Close()
	if _, err := store.DB().ExecContext(ctx, schema); err != nil {
		return err
	}
	node, err := mats.New(mats.Config{App: "billing", Broker: memory.New(), Store: store})
	if err != nil {
		return err
	}

	url := "http://" + listener.Addr().String()
	provider := newProvider(url+"/webhook", time.Now)
	provider.decline("garage", true)
	server := &http.Server{Handler: host(node, provider, time.Now), ReadHeaderTimeout: 10 * time.Second}
	if err := node.Start(ctx); err != nil {
		return err
	}
	served := make(chan error, 1)
	go func() { served <- server.Serve(listener) }()

	err = errors.Join(visit(ctx, url, provider), node.Stop(context.WithoutCancel(ctx)), server.Close())
	if stopped := <-served; !errors.Is(stopped, http.ErrServerClosed) {
		return errors.Join(err, stopped)
	}
	return err
}

func keepServing(ctx context.Context, url string, _ *provider) error {
	fmt.Printf("Try: curl -X POST '%s/subscriptions/cleo?plan=basic'\nThen GET, PUT or DELETE the same address. The card of garage is declined. Ctrl-C stops.\n", url)
	<-ctx.Done()
	return nil
}
