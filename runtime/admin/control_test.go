package admin_test

import (
	"context"
	"encoding/json"
	"errors"
	"testing"

	"github.com/matsgen/matsgen/internal/testserver"
	"github.com/matsgen/matsgen/runtime/admin"
	"github.com/matsgen/matsgen/runtime/codegen"
	"github.com/matsgen/matsgen/runtime/driver"
	"github.com/matsgen/matsgen/runtime/driver/drivertest"
	"github.com/matsgen/matsgen/runtime/internal/control"
	"github.com/matsgen/matsgen/runtime/internal/flow"
	"github.com/matsgen/matsgen/runtime/mats"
)

func TestReportNamesWhoDidNotObey(t *testing.T) {
	r := inMemory(t)
	commands, _ := r.raw.ListenTo(driver.Source{Queue: driver.Queue{Name: "node", Kind: driver.Private}, Topic: flow.ControlTopic, Prefetch: 9})
	ctx, timeUp := context.WithCancel(r.ctx)
	reports := make(chan admin.Report)
	go func() {
		report, _ := r.Pause(ctx, endpoint, admin.Audience{Expect: 4})
		reports <- report
	}()
	answer := func(answers ...control.Answer) {
		var command control.Command
		r.check(json.Unmarshal(drivertest.Await(t, commands).Body, &command))
		for _, a := range answers {
			a.Command = command.ID
			r.bury(driver.Message{To: driver.Queue{Name: command.ReplyTo, Kind: driver.Private}, Body: must(json.Marshal(a))})
		}
	}
	answer(control.Answer{Replica: "good"}, control.Answer{Replica: "stuck"})
	answer(control.Answer{Replica: "good"}, control.Answer{Replica: "stopping", Error: "not running"})
	// Answers are heard in order, so this one shows that the others have been.
	go func() {
		defer timeUp()
		_, _ = r.Replicas(ctx, admin.Audience{Expect: 1})
	}()
	answer(control.Answer{Replica: "good"})

	report := drivertest.Await(t, reports)
	r.equal(report, admin.Report{
		Obeyed: []admin.Answer{{Replica: "good"}},
		Failed: []admin.Answer{{Replica: "stopping", Error: "not running"}, {Replica: "stuck", Error: "no answer in time; it may yet obey"}},
		Absent: 1,
	})
	r.equal(report.OK(), false)
}

func TestCall(t *testing.T) {
	r := inMemory(t)
	noted := make(chan int, 1)
	r.node(func(n *mats.Node) {
		codegen.HostFunc(n, endpoint, func(_ context.Context, _ *mats.Stage, n int) (int, error) {
			if n < 0 {
				return 0, mats.Refuse(errors.New("negative"))
			}
			return 0, &mats.Failure{Code: "sold-out", Message: "none left"}
		}, nil)
		codegen.HostTerminator(n, "Order.note", func(_ context.Context, _ *mats.Stage, n int) error { noted <- n; return nil }, nil)
	})
	call := func(ctx context.Context, id, data string) (admin.Reply, error) {
		return r.Call(ctx, admin.Request{Endpoint: id, Data: []byte(data), TraceID: "try", By: "oncall"})
	}

	failed := must(call(r.ctx, endpoint, " 1\n")).Message
	r.equal([]any{failed.Failure, failed.Flow.TraceID, failed.Flow.Initiator}, []any{&admin.Failure{Code: "sold-out", Message: "none left"}, "try", "oncall"})

	r.equal(must(call(r.ctx, "Order.note", "5")).Message == nil, true)
	r.equal(drivertest.Await(t, noted), 5)

	ctx, giveUp := context.WithCancel(r.ctx)
	ended := make(chan error)
	go func() {
		_, err := call(ctx, endpoint, "-1")
		ended <- err
	}()
	r.awaitLetters(1)
	giveUp()
	r.equal(errors.Is(drivertest.Await(t, ended), context.Canceled), true)

	for _, c := range []struct {
		id, data string
		want     error
	}{{"Order.plaec", "1", admin.ErrNotFound}, {endpoint, "{", admin.ErrInvalid}, {endpoint, "\"\xff\"", admin.ErrInvalid}, {"Order", "1", admin.ErrInvalid}} {
		if _, err := call(r.ctx, c.id, c.data); !errors.Is(err, c.want) {
			t.Errorf("calling %s with %q gave %v, want %v", c.id, c.data, err, c.want)
		}
	}
}

func TestCloseEndsWhatWaits(t *testing.T) {
	r := inMemory(t)
	ended := make(chan error)
	go func() {
		_, err := r.Replicas(r.ctx, admin.Audience{})
		ended <- err
	}()
	r.Watch(r.ctx, 0)
	testserver.Eventually(t, "the reply queue", func() bool { return len(must(r.Queues(r.ctx)).Queues) == 1 })
	r.check(r.Close(r.ctx))
	_, browsing := r.Browse(r.ctx, dead)
	_, listing := r.Queues(r.ctx)
	_, deleting := r.Delete(r.ctx, dead, all)
	for i, err := range []error{drivertest.Await(t, ended), browsing, listing, deleting} {
		if err == nil {
			t.Errorf("call %d succeeded after Close", i)
		}
	}
}
