package rabbit_test

import (
	"context"
	"fmt"
	"time"

	"github.com/matsgen/matsgen/runtime/driver"
	"github.com/matsgen/matsgen/runtime/rabbit"
)

func Example() {
	broker := rabbit.New("amqps://orders:secret@one.example.com/shop",
		rabbit.Fallback("amqps://orders:secret@two.example.com/shop"),
		rabbit.Timeout(10*time.Second))
	_ = broker // goes in the node's configuration
}

// A mistake in the URL is reported when a node starts, without the password.
func ExampleNew_malformedURL() {
	_, err := rabbit.New("amqp://orders:se/cret@localhost").Connect(context.Background(), driver.Client{})
	fmt.Println(err)
	// Output:
	// rabbitmq: malformed URL: want amqp[s]://user:password@host:port/vhost, with reserved characters percent-encoded
}
