// Hello hosts one endpoint and calls it.
package main

import (
	"context"
	"errors"
	"fmt"
	"log"

	"github.com/matsgen/matsgen/runtime/mats"
	"github.com/matsgen/matsgen/runtime/memory"
)

//go:generate go tool matsgen

//mats:request Hello.greet
type Guest struct{ Name string }

//mats:reply Hello.greet
type Greeting struct{ Text string }

func greet(_ context.Context, _ *mats.Stage, g Guest) (Greeting, error) {
	return Greeting{Text: "Hello, " + g.Name}, nil
}

func run(ctx context.Context, node *mats.Node) error {
	HostGreet(node, greet, mats.AtLeastOnce()) // exactly once by default, given a database
	if err := node.Start(ctx); err != nil {
		return err
	}
	greeting, err := NewHelloClient(node).Greet.Call(ctx, Guest{Name: "world"})
	fmt.Println(greeting.Text)
	return errors.Join(err, node.Stop(ctx))
}

func main() {
	node, err := mats.New(mats.Config{App: "hello", Broker: memory.New()})
	if err != nil {
		log.Fatal(err)
	}
	if err := run(context.Background(), node); err != nil {
		log.Fatal(err)
	}
}
