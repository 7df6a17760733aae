package mats_test

import (
	"testing"
	"time"

	"github.com/matsgen/matsgen/internal/testserver"
	"github.com/matsgen/matsgen/runtime/codegen"
	"github.com/matsgen/matsgen/runtime/mats"
	"github.com/matsgen/matsgen/runtime/postgres"
	"github.com/matsgen/matsgen/runtime/rabbit"
)

func TestSecondSystemOnAnotherVirtualHostOfTheBrokerIsRefused(t *testing.T) {
	t.Parallel()
	server, databaseURL := testserver.Rabbit(t), testserver.Postgres(t)
	f := newFabric(t, rabbit.New(server.URL()), must(postgres.Open(databaseURL)))
	vhost := f.prefix + "other"
	create := func() {
		must(server.Ctl(f.ctx, "add_vhost", vhost))
		must(server.Ctl(f.ctx, "set_permissions", "-p", vhost, "guest", ".*", ".*", ".*"))
	}
	create()
	// Each node has a pool of its own, as in a process of its own.
	node := func(amqpURL string) *mats.Node {
		store := must(postgres.Open(databaseURL))
		t.Cleanup(func() { f.check(store.Close()) })
		return f.node(func(c *mats.Config) { c.Broker, c.Store = rabbit.New(amqpURL), store })
	}
	_, byAnotherAddress := behindProxy(t, server.URL()+vhost)
	first, replica := node(server.URL()+vhost), node(byAnotherAddress)
	f.start(first, replica)
	f.check(codegen.NewTerminator[string](first, "T.later").Send(f.ctx, "", mats.After(time.Hour)))
	f.wantError(node(server.URL()).Start(f.ctx), "its own Config.Prefix", vhost, "it is running")

	// A broker that has lost everything is still the same system's.
	must(server.Ctl(f.ctx, "delete_vhost", vhost))
	create()
	f.wantHealth(first, "ok")
	late := node(byAnotherAddress)
	f.start(late)
	f.wantHealth(first, "ok")

	for _, running := range []*mats.Node{first, replica, late} {
		f.check(running.Stop(f.ctx))
	}
	f.wantError(node(server.URL()).Start(f.ctx), "it has timers", "DELETE FROM mats_settings")
	must(f.store.DB().ExecContext(f.ctx, "DELETE FROM mats_settings WHERE name = 'broker'"))
	f.start(node(server.URL()))
}
