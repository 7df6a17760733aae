// Shop serves a page on which a customer places an order and follows it live,
// over a WebSocket. It listens on a free loopback port until it is interrupted.
package main

import (
	"context"
	"crypto/rand"
	"errors"
	"flag"
	"fmt"
	"net"
	"net/http"
	"time"

	"github.com/matsgen/matsgen/examples/internal/demo"
	"github.com/matsgen/matsgen/runtime/mats"
)

//go:generate go tool matsgen
//go:generate go tool matsgen typescript -o page/gen

const schema = `
CREATE TABLE products (name TEXT PRIMARY KEY, cents INTEGER, stock INTEGER);
CREATE TABLE orders (id TEXT PRIMARY KEY, customer TEXT, product TEXT, placed TIMESTAMP, steps TEXT);
CREATE TABLE payments (order_id TEXT, cents INTEGER);
INSERT INTO products VALUES ('Tea', 450, 20), ('Coffee', 900, 3), ('Honey', 1200, 0)`

// serve runs one replica of the shop until ctx ends.
func serve(ctx context.Context, node *mats.Node, auth tokens, delay time.Duration) error {
	host(node, delay)
	bridge, err := newBridge(node, auth)
	if err != nil {
		return err
	}
	page, err := newPage()
	if err != nil {
		return err
	}
	if err := node.Start(ctx); err != nil {
		return err
	}
	mux := http.NewServeMux()
	mux.Handle("/", page)
	mux.Handle("/socket", bridge)
	mux.HandleFunc("POST /demo/sign-in", auth.demoSignIn)

	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	fmt.Printf("The shop is open at http://%s\n", listener.Addr())
	server := &http.Server{Handler: mux, ReadHeaderTimeout: time.Minute}
	context.AfterFunc(ctx, func() { server.Close() })
	if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return nil
}

const usage = `Usage: shop

Serves a page on which to place an order and follow it live. It prints the page's address,
on a free port of 127.0.0.1, and runs until it is interrupted. It has no flags.`

func main() {
	flag.Usage = func() { fmt.Fprintln(flag.CommandLine.Output(), usage) }
	flag.Parse()
	demo.Serve(func(ctx context.Context, sys *demo.System) error {
		auth := tokens{key: []byte(rand.Text()), lifetime: time.Minute}
		return serve(ctx, sys.Node("shop", schema), auth, 700*time.Millisecond)
	})
}
