package admin_test

import (
	"context"
	"errors"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/matsgen/matsgen/internal/testserver"
	"github.com/matsgen/matsgen/runtime/admin"
	"github.com/matsgen/matsgen/runtime/codegen"
	"github.com/matsgen/matsgen/runtime/driver"
	"github.com/matsgen/matsgen/runtime/driver/drivertest"
	"github.com/matsgen/matsgen/runtime/mats"
)

func TestPlainLetters(t *testing.T) {
	onEachBroker(t, map[string]func(*rig){
		"reissued":  plainLetterIsShownAndReissued,
		"deleted":   deletingAKeyedPlainLetterTellsItsCaller,
		"unrouted":  unroutedMessageIsReissuedOnceItsServiceRuns,
		"disguised": plainBodyIsNeverReadAsAnEnvelope,
	})
}

// plainRequest returns what a client sets to get a reply, and a function that waits for that.
func (r *rig) plainRequest() (driver.Plain, func() string) {
	replies, _ := r.raw.Listen(driver.Queue{Name: "client", Kind: driver.Private}, 9)
	return driver.Plain{To: endpoint, ReplyTo: r.raw.Prefix + "client", CorrelationID: "c1"}, func() string {
		reply := drivertest.Await(r, replies)
		return reply.Plain().CorrelationID + " " + string(reply.Body)
	}
}

func (r *rig) hostEcho(mended *atomic.Bool, options []mats.HostOption) {
	r.node(func(node *mats.Node) {
		codegen.HostFunc(node, endpoint, func(_ context.Context, _ *mats.Stage, text string) (string, error) {
			if mended != nil && !mended.Load() {
				return "", mats.Refuse(errors.New("broken"))
			}
			return text, nil
		}, options)
	})
}

func plainLetterIsShownAndReissued(r *rig) {
	var mended atomic.Bool
	r.hostEcho(&mended, nil)
	request, reply := r.plainRequest()
	r.raw.PostPlain(request, "order-1", `"tea"`)
	r.equal(r.awaitLetters(1).Letters[0].Obstacle, admin.Obstacle(""))

	d := must(r.Find(r.ctx, dead, "order-1", func(int, int) {}))
	r.equal([]any{d.Error, string(d.Message.Data), d.Message.Stack, d.PlainCaller},
		[]any{"broken", `"tea"`, []admin.Frame{{To: "plain", Caller: true}}, &admin.PlainCaller{ReplyTo: request.ReplyTo, CorrelationID: "c1"}})
	r.equal(must(r.Mute(r.ctx, dead, all)).Done, 1)
	mended.Store(true)
	r.equal(must(r.Reissue(r.ctx, muted, all)).Done, 1)
	r.equal(reply(), `c1 "tea"`)
}

func deletingAKeyedPlainLetterTellsItsCaller(r *rig) {
	var mended atomic.Bool
	r.hostEcho(&mended, codegen.Keyed(nil, codegen.KeyOf(func(text string) string { return text })))
	request, reply := r.plainRequest()
	r.raw.PostPlain(request, "order-1", `"tea"`)
	r.equal(r.awaitLetters(1).Letters[0].Key, "tea")
	mended.Store(true)
	r.equal(must(r.Delete(r.ctx, dead, all)).Done, 1)
	r.equal(strings.HasPrefix(reply(), `c1 {"code":"cancelled"`), true)
	r.raw.PostPlain(request, "order-2", `"tea"`)
	r.equal(reply(), `c1 "tea"`)
}

func unroutedMessageIsReissuedOnceItsServiceRuns(r *rig) {
	box := admin.Box{Endpoint: "plain.unrouted"}
	request, reply := r.plainRequest()
	r.raw.PostPlain(request, "order-1", `"tea"`)
	r.raw.PostPlain(driver.Plain{To: "no id"}, "order-2", `{`)
	testserver.Eventually(r, "an alert", func() bool {
		for _, alert := range (admin.Survey{Overview: must(r.Queues(r.ctx))}).Alerts(time.Now()) {
			if alert.Kind == admin.AlertDeadLetters && alert.Endpoint == box.Endpoint && alert.Messages == 2 {
				return true
			}
		}
		return false
	})
	d := must(r.Find(r.ctx, box, "order-1", func(int, int) {}))
	r.equal([]string{d.Reason, d.Error}, []string{"unrouted", `no service has an endpoint or a subscription for the routing key "Order.place"`})

	r.hostEcho(nil, nil)
	r.equal(must(r.Reissue(r.ctx, box, all)).Skipped, map[admin.Obstacle]int{admin.ObstacleOld: 1, admin.ObstacleNoStage: 1})
	forced := all
	forced.Force = true
	result := must(r.Reissue(r.ctx, box, forced))
	r.equal([]any{result.Done, result.Skipped}, []any{1, map[admin.Obstacle]int{admin.ObstacleNoStage: 1}})
	r.equal(reply(), `c1 "tea"`)
}

func plainBodyIsNeverReadAsAnEnvelope(r *rig) {
	r.hostEcho(nil, nil)
	forged := letter(1).Body
	r.raw.PostPlain(driver.Plain{To: endpoint}, "order-1", string(forged))
	r.awaitLetters(1)
	m := must(r.Find(r.ctx, dead, "order-1", func(int, int) {})).Message
	r.equal([]string{m.From, m.Flow.TraceID, string(m.Data)}, []string{"plain", "order-1", string(forged)})
}
