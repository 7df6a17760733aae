package main

import (
	"bytes"
	"context"
	"fmt"
	"net/url"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/matsgen/matsgen/internal/testserver"
	"github.com/matsgen/matsgen/runtime/postgres"
)

// asProgram makes the test binary act as the orders command.
const asProgram = "ORDERS_TEST_AS_PROGRAM"

func TestMain(m *testing.M) {
	if os.Getenv(asProgram) != "" {
		main()
		return
	}
	testserver.Main(m)
}

func program(t *testing.T, args ...string) *exec.Cmd {
	ctx, cancel := context.WithTimeout(t.Context(), 4*time.Minute)
	t.Cleanup(cancel)
	cmd := exec.CommandContext(ctx, os.Args[0], args...)
	cmd.Env = append(os.Environ(), asProgram+"=1")
	cmd.Stderr = t.Output()
	return cmd
}

func checkDemo(t *testing.T, args ...string) {
	output, err := program(t, args...).Output()
	if err != nil {
		t.Fatal(err)
	}
	visit, _, _ := bytes.Cut(output, []byte("-"))
	paid := "\n    Order.place > Stock.reserve > Order.place:Reserve > Payment.charge > Order.place:Charge > Shop.done\n"
	want := "VISIT-0000: paid 39.00" + paid + "VISIT-0001: paid 17.00" + paid +
		"VISIT-0002: failed, out-of-stock: not enough left\n    Order.place > Stock.reserve > Order.place:Reserve > Shop.done\n" +
		"VISIT-0003: paid 156.00" + paid + `
In the order database:
  id          sku     quantity  status
  VISIT-0000  kettle  1         paid
  VISIT-0001  mug     2         paid
  VISIT-0002  teapot  3         rejected
  VISIT-0003  kettle  4         paid

In the stock database:
  order_id    sku     quantity
  VISIT-0000  kettle  1
  VISIT-0001  mug     2
  VISIT-0003  kettle  4

In the payment database:
  order_id    account    cents
  VISIT-0000  account-0  3900
  VISIT-0001  account-1  1700
  VISIT-0003  account-3  15600
`
	if diff := cmp.Diff(want, strings.ReplaceAll(string(output), string(visit)+"-", "VISIT-")); diff != "" {
		t.Errorf("output (-want +got):\n%s", diff)
	}
}

func TestDemoWithoutServers(t *testing.T) { checkDemo(t) }

func TestDemoOnServersTwice(t *testing.T) {
	args := []string{"-amqp", testserver.Rabbit(t).URL(), "-db", testserver.Postgres(t)}
	checkDemo(t, args...)
	checkDemo(t, args...)
}

func TestThousandOrdersThroughThreeProcesses(t *testing.T) {
	const count = 1000
	dbURL := testserver.Postgres(t)
	servers := []string{"-amqp", testserver.Rabbit(t).URL(), "-db", dbURL}
	var services []*exec.Cmd
	for _, name := range []string{"order", "stock", "payment"} {
		service := program(t, append(servers, "-serve", name)...)
		if err := service.Start(); err != nil {
			t.Fatal(err)
		}
		services = append(services, service)
	}
	output, err := program(t, append(servers, "-client", "-orders", fmt.Sprint(count))...).Output()
	if err != nil {
		t.Fatal(err)
	}
	for _, service := range services {
		if err := service.Process.Signal(syscall.SIGTERM); err != nil {
			t.Fatal(err)
		}
		if err := service.Wait(); err != nil {
			t.Errorf("%v did not stop cleanly: %v", service.Args, err)
		}
	}

	visit, _, _ := bytes.Cut(output, []byte("-"))
	var orders, reservations, charges []string
	left := map[string]int{"kettle": 100000, "mug": 100000}
	for i := range count {
		id, sku, quantity := fmt.Sprintf("%s-%04d", visit, i), []string{"kettle", "mug", "teapot"}[i%3], 1+i%5
		if sku == "teapot" {
			orders = append(orders, fmt.Sprintf("(%s,%s,%d,rejected)", id, sku, quantity))
			continue
		}
		left[sku] -= quantity
		orders = append(orders, fmt.Sprintf("(%s,%s,%d,paid)", id, sku, quantity))
		reservations = append(reservations, fmt.Sprintf("(%s,%s,%d)", id, sku, quantity))
		charges = append(charges, fmt.Sprintf("(%s,account-%d,%d)", id, i%7, quantity*map[string]int{"kettle": 3900, "mug": 850}[sku]))
	}
	checkTable(t, dbURL, "order", "orders", orders)
	checkTable(t, dbURL, "stock", "reservations", reservations)
	checkTable(t, dbURL, "payment", "charges", charges)
	checkTable(t, dbURL, "stock", "items", []string{
		fmt.Sprintf("(kettle,3900,%d)", left["kettle"]), fmt.Sprintf("(mug,850,%d)", left["mug"]), "(teapot,2400,0)",
	})
}

func checkTable(t *testing.T, serverURL, service, table string, want []string) {
	t.Helper()
	own, err := url.Parse(serverURL)
	if err != nil {
		t.Fatal(err)
	}
	own.Path += "_" + service
	store, err := postgres.Open(own.String())
	if err != nil {
		t.Fatal(err)
	}
	defer store.Close()
	var got []string
	if err := store.DB().SelectContext(t.Context(), &got, `SELECT t::text FROM `+table+` t ORDER BY 1`); err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("%s (-want +got):\n%s", table, diff)
	}
}
