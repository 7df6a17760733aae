package monitor_test

import (
	"context"
	"log"
	"net/http"
	"os"

	"github.com/matsgen/matsgen/runtime/admin"
	"github.com/matsgen/matsgen/runtime/monitor"
	"github.com/matsgen/matsgen/runtime/rabbit"
)

// These stand for the application's own login.
var (
	requireLogin func(http.Handler) http.Handler
	userOf       func(*http.Request) (name string, onCall bool)
)

func ExampleNew() {
	ctx, mux := context.Background(), http.NewServeMux()

	client, err := admin.Connect(ctx, admin.Config{Broker: rabbit.New(os.Getenv("MATS_AMQP"))})
	if err != nil {
		log.Fatal(err)
	}
	defer client.Close(ctx)
	pages := monitor.New(client, monitor.Config{
		Hosts: []string{"ops.example.com"},
		Authorize: func(r *http.Request, action monitor.Action, endpoint string) (who string, ok bool) {
			name, onCall := userOf(r)
			return name, onCall || action == monitor.Read
		},
	})
	defer pages.Close()
	mux.Handle("/ops/mats/", requireLogin(pages))
}
