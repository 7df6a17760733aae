package matstest

import (
	"strconv"

	"github.com/matsgen/matsgen/runtime/codegen"
	"github.com/matsgen/matsgen/runtime/internal/jsonvalue"
	"github.com/matsgen/matsgen/runtime/mats"
)

// callerID is where the answers to a test's requests go.
const callerID = "Matstest.caller"

// A Flow is one that [Request] has started.
type Flow[Rep any] struct {
	fabric *Fabric
	// ticket is the state of the caller's frame, by which the flow is known.
	ticket string
}

// Request starts a flow at an endpoint, which is a field of a generated client.
// Unlike Call it does not block, so the test can advance the clock or resume the
// flow before it asks for the reply.
func Request[Req, Rep any](f *Fabric, endpoint mats.Endpoint[Req, Rep], request Req, options ...mats.SendOption) *Flow[Rep] {
	f.t.Helper()
	f.Start()
	f.requests++
	f.check(endpoint.Request(f.t.Context(), request, codegen.NewReplyTo[Rep](callerID, f.requests), options...))
	return &Flow[Rep]{f, strconv.Itoa(f.requests)}
}

// Answered settles, and reports whether the reply or a failure has come.
func (fl *Flow[Rep]) Answered() bool {
	fl.fabric.t.Helper()
	return len(fl.answers()) > 0
}

// Reply settles, and returns the reply or the *mats.Failure. If neither has come,
// it ends the test and says how far the flow got.
func (fl *Flow[Rep]) Reply() (reply Rep, err error) {
	f := fl.fabric
	f.t.Helper()
	answers := fl.answers()
	if len(answers) == 0 {
		f.t.Fatalf("matstest: no reply: the flow is dead-lettered, or waits for the clock, a Resume, its turn at a key or a held fake; its path is %v", fl.Path())
	}
	if failure := answers[0].Failure; failure != nil {
		return reply, new(mats.Failure(*failure))
	}
	reply, err = jsonvalue.Unmarshal[Rep](answers[0].Data)
	f.check(err)
	return reply, nil
}

// Path is like [Fabric.Path], for this flow.
func (fl *Flow[Rep]) Path() []string {
	f := fl.fabric
	f.t.Helper()
	found := f.messages(func(m message) bool {
		return len(m.Stack) > 0 && m.Stack[0].To == callerID && string(m.Stack[0].State) == fl.ticket
	})
	if len(found) == 0 { // its timer has yet to fire
		return nil
	}
	return f.pathOf(found[0].Flow.ID)
}

func (fl *Flow[Rep]) answers() []message {
	fl.fabric.t.Helper()
	return fl.fabric.messages(func(m message) bool { return m.To == callerID && string(m.State) == fl.ticket })
}
