package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/matsgen/matsgen/runtime/admin"
	"github.com/matsgen/matsgen/runtime/driver"
	"github.com/matsgen/matsgen/runtime/inspect"
	"github.com/matsgen/matsgen/runtime/mats"
	"github.com/matsgen/matsgen/runtime/monitor"
)

// runMonitored runs the nodes, of which the first is the order service's, under a
// steady trickle of orders.
func runMonitored(ctx context.Context, broker driver.Broker, nodes []*mats.Node, port int, out io.Writer) error {
	listener, err := net.Listen("tcp", fmt.Sprintf("127.0.0.1:%d", port))
	if err != nil {
		return fmt.Errorf("%w; choose another with -port", err)
	}
	defer listener.Close()
	client, err := admin.Connect(ctx, admin.Config{Broker: broker})
	if err != nil {
		return err
	}
	defer client.Close(context.WithoutCancel(ctx))
	// Only this machine can connect, so whoever does may do anything.
	pages := monitor.New(client, monitor.Config{
		Authorize: func(*http.Request, monitor.Action, string) (who string, ok bool) { return "demo", true },
	})
	defer pages.Close()

	mux := http.NewServeMux()
	mux.Handle("/monitor/", pages)
	mux.Handle("/inspect", inspect.New(nodes[0]))
	mux.Handle("/{$}", http.RedirectHandler("/monitor/", http.StatusFound))
	server := &http.Server{Handler: mux, ReadHeaderTimeout: 10 * time.Second}

	group, ctx := errgroup.WithContext(ctx)
	for _, node := range nodes {
		node.Intercept(mats.Interceptor{Handle: new(mishaps).handle})
		group.Go(func() error { return node.Run(ctx) })
	}
	group.Go(func() error { return keepShopping(ctx, broker, out) })
	group.Go(func() error { return server.Serve(listener) })
	context.AfterFunc(ctx, func() { server.Close() })
	fmt.Fprintf(out, "The monitor:                  http://%s/monitor/\nThe order service's own page: http://%[1]s/inspect\nCtrl-C stops.\n", listener.Addr())
	if err := group.Wait(); !errors.Is(err, http.ErrServerClosed) && !errors.Is(err, context.Canceled) {
		return err
	}
	return nil
}

// keepShopping prints only the answers to orders that were held up, such as those
// that someone has reissued.
func keepShopping(ctx context.Context, broker driver.Broker, out io.Writer) (err error) {
	shop, err := openShop(ctx, broker)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, shop.node.Stop(context.WithoutCancel(ctx))) }()
	ticks := time.Tick(250 * time.Millisecond)
	for i := 0; ; {
		select {
		case <-ticks:
			if err := shop.place(ctx, i); err != nil {
				return err
			}
			i++
		case a := <-shop.answers:
			if mishapOf(a.orderID).fatal {
				fmt.Fprintf(out, "%s: %s\n", a.orderID, a.text)
			}
		case <-ctx.Done():
			return nil
		}
	}
}
