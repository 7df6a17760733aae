package memory_test

import (
	"context"
	"fmt"
	"log"

	"github.com/matsgen/matsgen/runtime/driver"
	"github.com/matsgen/matsgen/runtime/memory"
)

// Applications only put the Broker in their nodes' configuration. This is what
// a node then does with it.
func Example() {
	ctx := context.Background()
	conn, err := memory.New().Connect(ctx, driver.Client{Prefix: "mats."})
	if err != nil {
		log.Fatal(err)
	}

	queue := driver.Queue{Name: "Greeting.say"}
	conn.Publish(ctx, driver.Message{To: queue, Body: []byte("hello")}, func(err error) {
		fmt.Println("published:", err == nil)
	})

	deliveries := make(chan driver.Delivery)
	if _, err := conn.Consume(ctx, driver.Source{Queue: queue, Prefetch: 1}, deliveries); err != nil {
		log.Fatal(err)
	}
	d := <-deliveries
	d.Ack()
	fmt.Printf("received: %s\n", d.Body)
	conn.Close(ctx)
	// Output:
	// published: true
	// received: hello
}
