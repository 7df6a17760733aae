package mats_test

import (
	"context"
	"regexp"
	"strings"
	"testing"

	"github.com/matsgen/matsgen/internal/testserver"
	"github.com/matsgen/matsgen/runtime/codegen"
	"github.com/matsgen/matsgen/runtime/mats"
	"github.com/matsgen/matsgen/runtime/rabbit"
)

// These are the permissions that the manual asks for.
func TestBrokerUserNeedsOnlyItsPrefixAndTheDefaultExchange(t *testing.T) {
	f := serverFabric(t)
	server, user, own := testserver.Rabbit(t), "user"+f.prefix, "^"+regexp.QuoteMeta(f.prefix)
	must(server.Ctl(f.ctx, "add_user", user, "secret"))
	must(server.Ctl(f.ctx, "set_permissions", user, own, own+`|^amq\.default$`, own))
	f.broker = rabbit.New(strings.Replace(server.URL(), "guest:guest", user+":secret", 1))

	node, storeless := f.node(), f.node(withoutStore)
	shouter := hostFunc(node, "T.shout", shout, mats.SingleActive())
	codegen.Subscribe(node, "T.news", "T.reader", func(ctx context.Context, s *mats.Stage, text string) error {
		return note(ctx, s.Tx(), text)
	}, nil)
	hostTerminator(storeless, "T.broken", func(context.Context, *mats.Stage, string) error { return context.Canceled }, mats.AtLeastOnce(), quickRetry)
	f.start(node, storeless)

	f.wantReply(shouter, "x", "X")
	f.wantReply(shouter, "x", "X", mats.NonPersistent())
	f.check(codegen.NewTopic[string](node, "T.news").Publish(f.ctx, "heard"))
	f.check(codegen.NewTerminator[string](node, "T.broken").Send(f.ctx, ""))
	f.wantNotes("heard")
	f.wantDead("T.broken", "error", "3", "canceled")
	f.check(node.Health())
}

func TestCallsWorkOnceARefusalIsMended(t *testing.T) {
	f := serverFabric(t)
	server, user := testserver.Rabbit(t), "user"+f.prefix
	must(server.Ctl(f.ctx, "add_user", user, "secret"))
	must(server.Ctl(f.ctx, "set_permissions", user, "^$", ".*", ".*"))
	callee := f.node()
	hostFunc(callee, "T.shout", shout)
	caller := f.node(func(c *mats.Config) {
		c.Broker = rabbit.New(strings.Replace(server.URL(), "guest:guest", user+":secret", 1))
	})
	f.start(callee, caller)
	shouter := codegen.NewEndpoint[string, string](caller, "T.shout")
	_, err := shouter.Call(f.ctx, "x")
	f.wantError(err, "open the reply queue", "refused")

	must(server.Ctl(f.ctx, "set_permissions", user, ".*", ".*", ".*"))
	f.eventually("a Call works", func() bool {
		reply, err := shouter.Call(f.ctx, "x")
		return err == nil && reply == "X"
	})
}
