package main

import (
	"testing"

	"github.com/matsgen/matsgen/internal/testserver"
	"github.com/matsgen/matsgen/runtime/driver"
	"github.com/matsgen/matsgen/runtime/driver/drivertest"
)

func TestPlainLetterShowsItsBodyCauseAndCaller(t *testing.T) {
	s := memoryShop(t)
	client := drivertest.ConnectBroker(t, s.broker)
	client.Prefix = "mats."
	client = client.Peer()
	request := driver.Plain{To: "Order.place", ReplyTo: "shop.replies", CorrelationID: "c\x1b1"}
	client.PostPlain(request, "order-1", `{"name": "tea"}`)
	client.PostPlain(request, "order-2", `tea`)
	request.To = "Order.plac"
	client.PostPlain(request, "order-3", `"tea"`)
	testserver.Eventually(t, "the dead letters", func() bool { return len(s.letters()) == 2 })

	const caller = `^Caller +plain JSON, reply to shop.replies +correlation id c[^\x1b]+1$`
	s.expect("dlq show Order.place order-1", 0, caller, "the body must be a string", `"name": "tea"`)
	s.expect("dlq show Order.place order-2", 0, caller, "the body is not JSON", `^  tea$`)
	s.expect("dlq show plain.unrouted order-3", 0, caller, `^Died +the broker could not route it$`, `routing key "Order.plac"`, `^  "tea"$`)
	s.expect("dlq list plain.unrouted", 0, `routing key "Order.plac"`)
	s.expect("dlq reissue plain.unrouted order-3 -force", 0, "1 dead letter reissued")
}
