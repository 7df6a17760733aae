package nats_test

import (
	"context"
	"errors"
	"path/filepath"
	"strings"
	"testing"
	"time"

	natsio "github.com/nats-io/nats.go"

	"github.com/matsgen/matsgen/internal/testserver"
	"github.com/matsgen/matsgen/runtime/codegen"
	"github.com/matsgen/matsgen/runtime/driver"
	"github.com/matsgen/matsgen/runtime/driver/drivertest"
	"github.com/matsgen/matsgen/runtime/mats"
	"github.com/matsgen/matsgen/runtime/nats"
	"github.com/matsgen/matsgen/runtime/sqlite"
)

type reservation struct {
	SKU   string `json:"sku"`
	Count int    `json:"count"`
}

// The client is one that knows only NATS, and does as the manual says.
func TestPlainClient(t *testing.T) {
	t.Parallel()
	url, ctx := testserver.NATS(t).URL(), t.Context()
	store, err := sqlite.Open(filepath.Join(t.TempDir(), "db"))
	check(t, err)
	defer store.Close()
	config := mats.Config{App: "stock", Broker: nats.New(url), Store: store}
	config.Logger = quiet.Logger
	node, err := mats.New(config)
	check(t, err)
	reserved := codegen.NewTopic[reservation](node, "Stock.reserved")
	codegen.HostFunc(node, "Stock.reserve", func(ctx context.Context, _ *mats.Stage, r reservation) (reservation, error) {
		if r.Count > 5 {
			return r, &mats.Failure{Code: "sold-out", Message: "too few"}
		}
		return r, reserved.Publish(ctx, r)
	}, nil)
	heard := make(chan reservation, 9)
	codegen.Listen(node, "Stock.reserved", func(_ context.Context, r reservation) { heard <- r })
	check(t, node.Start(ctx))
	defer func() { check(t, node.Stop(ctx)) }()

	nc, js := connectPlainly(t, url)
	events, err := nc.SubscribeSync("mats.~topic.*.json.Stock.reserved")
	check(t, err)
	wantEvent := func(sku string) {
		t.Helper()
		event, err := events.NextMsg(time.Minute)
		if err != nil || !strings.Contains(string(event.Data), sku) || event.Header.Get("Mats-Id") == "" || drivertest.Await(t, heard).SKU != sku {
			t.Fatalf("want an event of %s; got %+v, %v", sku, event, err)
		}
	}

	request := natsio.NewMsg("mats.~call.Stock.reserve")
	request.Header.Set("Mats-Id", "reservation-1")
	request.Data = []byte(`{"sku": "tea", "count": 2}`)
	reply, err := nc.RequestMsg(request, time.Minute)
	if err != nil || string(reply.Data) != `{"sku":"tea","count":2}` || reply.Header.Get("Mats-Failure") != "" {
		t.Fatalf("got %+v, %v", reply, err)
	}
	wantEvent("tea")

	for _, test := range []struct{ id, body, want string }{
		{"reservation-1", `{"sku": "tea", "count": 2}`, "duplicate"},
		{"2", `{"sku": "tea", "count": 9}`, "sold-out"},
		{"3", `{"sku": "tea", "count": "two"}`, "count"},
		{"", `{"sku": "tea", "count": 2}`, "Mats-Id"},
		{"4", strings.Repeat(" ", int(nc.MaxPayload())-100), "max_payload"},
	} {
		reply, err := nc.RequestMsg(&natsio.Msg{Subject: request.Subject, Header: natsio.Header{"mats-id": {test.id}}, Data: []byte(test.body)}, time.Minute)
		check(t, err)
		if reply.Header.Get("Mats-Failure") != "true" || !strings.Contains(string(reply.Data), test.want) {
			t.Errorf("got %s with the headers %v, want a failure with %q", reply.Data, reply.Header, test.want)
		}
	}
	if _, err := nc.Request("mats.~call.Stock.reserv", nil, time.Minute); !errors.Is(err, natsio.ErrNoResponders) {
		t.Errorf("a mistyped endpoint gave %v", err)
	}

	for subject, sku := range map[string]string{"mats.~json.Stock.reserve": "jam", "mats.~topic.in.json.Stock.reserved": "milk"} {
		// A time of expiry is not a client's to set.
		header := natsio.Header{"Mats-Id": {sku}, "Mats-Expires": {"1"}}
		_, err = js.PublishMsg(ctx, &natsio.Msg{Subject: subject, Header: header, Data: []byte(`{"sku": "` + sku + `", "count": 1}`)})
		check(t, err)
		wantEvent(sku)
	}
}

func TestAReplyGoesOnlyWhereAClientMayListen(t *testing.T) {
	t.Parallel()
	server := testserver.OwnNATS(t)
	c := drivertest.ConnectBroker(t, nats.New(server.URL()))
	nc, _ := connectPlainly(t, server.URL())
	all, err := nc.SubscribeSync(">")
	check(t, errors.Join(err, nc.Flush()))
	for _, address := range []string{"", "$JS.API.INFO", c.Prefix + "~queue." + work.Name, "a b", "a.*", "a..b", strings.Repeat("n", 5000), "client.inbox"} {
		p := driver.Plain{ReplyTo: address, CorrelationID: "7"}
		check(t, drivertest.Await(t, c.Post(driver.Message{To: driver.Queue{Name: "client", Kind: driver.PlainReply}, ID: "reply", Headers: p.Headers()})))
	}
	for {
		m, err := all.NextMsg(time.Minute)
		if check(t, err); m.Header.Get("Mats-Id") == "" {
			continue // It is the driver's talk with the server.
		}
		if m.Subject != "client.inbox" || m.Header.Get("Mats-Correlation-Id") != "7" {
			t.Errorf("a reply went to %q with the headers %v", m.Subject, m.Header)
		}
		return
	}
}
