// This program is copied to a new module, where it has no generated code yet.
package main

//go:generate go tool matsgen

import (
	"context"
	"fmt"
	"log"
	"strings"
	"time"

	"github.com/matsgen/matsgen/runtime/mats"
	"github.com/matsgen/matsgen/runtime/memory"
	"github.com/matsgen/matsgen/runtime/sqlite"
)

//mats:request Text.upper
//mats:reply Text.upper
//mats:request Greeter.greet
//mats:reply Greeter.greet
type Text string

//mats:state Greeter.greet
//mats:stage Upper calls Text.upper
type greetState struct {
	Greeting Text `json:"greeting"`
}

type greet struct{}

func (greet) Start(ctx context.Context, f *GreetFlow, name Text) (mats.Outcome, error) {
	if _, err := f.Tx().ExecContext(ctx, `INSERT INTO guests VALUES ($1)`, name); err != nil {
		return mats.Outcome{}, err
	}
	f.State.Greeting = "Hello"
	return f.Upper(name)
}

func (greet) OnUpper(_ context.Context, f *GreetFlow, name Text) (mats.Outcome, error) {
	return f.Reply(f.State.Greeting + ", " + name + "!")
}

func main() {
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()

	store, err := sqlite.Open("app.db")
	check(err)
	store.DB().MustExec(`CREATE TABLE guests (name TEXT)`)
	node, err := mats.New(mats.Config{App: "app", Broker: memory.New(), Store: store})
	check(err)
	HostGreet(node, greet{})
	HostUpper(node, func(_ context.Context, _ *mats.Stage, t Text) (Text, error) {
		return Text(strings.ToUpper(string(t))), nil
	})
	check(node.Start(ctx))

	reply, err := NewGreeterClient(node).Greet.Call(ctx, "Ada")
	check(err)
	check(node.Stop(ctx))
	var saved string
	check(store.DB().Get(&saved, `SELECT group_concat(name) FROM guests`))
	fmt.Printf("%s (saved: %s)\n", reply, saved)
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
