package admin_test

import (
	"context"
	"fmt"
	"log"

	"github.com/matsgen/matsgen/runtime/admin"
	"github.com/matsgen/matsgen/runtime/memory"
)

func Example() {
	ctx, broker := context.Background(), memory.New() // or rabbit.New(url)

	client, err := admin.Connect(ctx, admin.Config{Broker: broker})
	if err != nil {
		log.Fatal(err)
	}
	defer client.Close(ctx)
	result, err := client.Reissue(ctx, admin.Box{Endpoint: "Order.place"}, admin.Action{All: true, By: "deploy script"})

	fmt.Println(result.Done, err)
	// Output: 0 <nil>
}
