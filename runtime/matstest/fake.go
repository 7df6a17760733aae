package matstest

import (
	"context"
	"errors"
	"slices"
	"sync"

	"github.com/matsgen/matsgen/runtime/codegen"
	"github.com/matsgen/matsgen/runtime/mats"
)

const fakesApp = "matstest-fakes"

// A FakeEndpoint stands in for an endpoint. It handles one request at a time. Its
// answers can be changed at any point; settle first if flows are under way.
type FakeEndpoint[Req, Rep any] struct {
	fabric *Fabric
	id     string

	mu       sync.Mutex
	script   []func(Req) (Rep, error)
	standing func(Req) (Rep, error)
}

// Fake hosts a stand-in for an endpoint, which is a field of a generated client.
// Until it is given an answer, it dead-letters what it gets.
func Fake[Req, Rep any](f *Fabric, endpoint mats.Endpoint[Req, Rep]) *FakeEndpoint[Req, Rep] {
	f.t.Helper()
	fake := &FakeEndpoint[Req, Rep]{fabric: f, id: f.newFakeID(endpoint)}
	codegen.HostFunc(f.Node(fakesApp), fake.id, fake.handle, []mats.HostOption{mats.Concurrency(1)})
	return fake.Fail(mats.Refuse(errors.New("the fake has no answer; give it one with Reply, Fail or Answer, or Hold it")))
}

// FakeTerminator is like [Fake], for an endpoint without a reply. It accepts every
// request until it is told otherwise.
func FakeTerminator[Req any](f *Fabric, endpoint mats.Terminator[Req]) *FakeEndpoint[Req, struct{}] {
	f.t.Helper()
	fake := &FakeEndpoint[Req, struct{}]{fabric: f, id: f.newFakeID(endpoint)}
	codegen.HostTerminator(f.Node(fakesApp), fake.id, func(ctx context.Context, s *mats.Stage, request Req) error {
		_, err := fake.handle(ctx, s, request)
		return err
	}, []mats.HostOption{mats.Concurrency(1)})
	return fake.Reply(struct{}{})
}

func (f *Fabric) newFakeID(endpoint any) string {
	f.t.Helper()
	id := idOf(f, endpoint)
	if slices.Contains(f.hosted, id) {
		f.t.Fatalf("matstest: %s has a fake already; change the answers of that one", id)
	}
	f.hosted = append(f.hosted, id)
	return id
}

// Answer has a function answer from now on, after any one-time answers.
func (e *FakeEndpoint[Req, Rep]) Answer(answer func(Req) (Rep, error)) *FakeEndpoint[Req, Rep] {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.standing = answer
	return e
}

// Reply is like Answer, with a fixed reply.
func (e *FakeEndpoint[Req, Rep]) Reply(reply Rep) *FakeEndpoint[Req, Rep] {
	return e.Answer(func(Req) (Rep, error) { return reply, nil })
}

// Fail is like Answer, with a fixed error. As from any stage, a *mats.Failure goes
// to the caller, and another error is retried.
func (e *FakeEndpoint[Req, Rep]) Fail(err error) *FakeEndpoint[Req, Rep] {
	return e.Answer(func(Req) (none Rep, _ error) { return none, err })
}

// ReplyOnce adds a reply to the one-time answers, which are used in order.
func (e *FakeEndpoint[Req, Rep]) ReplyOnce(reply Rep) *FakeEndpoint[Req, Rep] {
	return e.once(reply, nil)
}

// FailOnce adds an error to the one-time answers. A retry gets the next answer.
func (e *FakeEndpoint[Req, Rep]) FailOnce(err error) *FakeEndpoint[Req, Rep] {
	var none Rep
	return e.once(none, err)
}

func (e *FakeEndpoint[Req, Rep]) once(reply Rep, err error) *FakeEndpoint[Req, Rep] {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.script = append(e.script, func(Req) (Rep, error) { return reply, err })
	return e
}

// Hold leaves new requests unanswered until Release, or for good. The fabric
// settles all the same.
func (e *FakeEndpoint[Req, Rep]) Hold() *FakeEndpoint[Req, Rep] {
	b := e.fabric.broker
	b.update(func() {
		if _, holding := b.held[e.id]; !holding {
			b.held[e.id] = nil
		}
	})
	return e
}

// Release ends a Hold, answers the requests that waited, and settles.
func (e *FakeEndpoint[Req, Rep]) Release() {
	f, b := e.fabric, e.fabric.broker
	f.t.Helper()
	var err error
	b.update(func() {
		for _, m := range b.held[e.id] {
			err = errors.Join(err, b.enqueue(m))
		}
		delete(b.held, e.id)
	})
	f.check(err)
	f.Settle()
}

// Requests is [Sent] for this endpoint. It includes those that are held.
func (e *FakeEndpoint[Req, Rep]) Requests() []Req {
	e.fabric.t.Helper()
	return valuesTo[Req](e.fabric, e.id, false)
}

func (e *FakeEndpoint[Req, Rep]) handle(_ context.Context, _ *mats.Stage, request Req) (Rep, error) {
	e.mu.Lock()
	answer := e.standing
	if len(e.script) > 0 {
		answer, e.script = e.script[0], e.script[1:]
	}
	e.mu.Unlock()
	return answer(request)
}
