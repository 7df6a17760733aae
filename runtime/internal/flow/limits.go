package flow

import (
	"fmt"
	"regexp"

	"github.com/matsgen/matsgen/runtime/internal/jsonvalue"
	"github.com/matsgen/matsgen/runtime/printable"
)

// The limits of a flow. A message past one is refused before anything commits.
const (
	// MaxWireSize is the format's own bound. A [SizeLimit] may be lower.
	MaxWireSize = 15 << 20
	// MaxSize applies before compression.
	MaxSize  = 64 << 20
	MaxDepth = 64
	MaxCalls = 10_000
	// MaxBranches bounds the requests of one gather.
	MaxBranches = 10_000

	// With their separators and suffixes, these fit a queue name's 255 bytes.
	MaxEndpointID = 128
	MaxName       = 48

	MaxTraceID = 1024

	maxText = 8 << 10
)

var (
	endpointPattern = regexp.MustCompile(`^[\pL\p{Nd}_-]+(\.[\pL\p{Nd}_-]+)+$`)
	namePattern     = regexp.MustCompile(`^[\pL\p{Nd}_.-]+$`)
)

// CheckEndpointID reports what is wrong with an endpoint's id.
func CheckEndpointID(id string) error {
	if len(id) > MaxEndpointID || !endpointPattern.MatchString(id) {
		return fmt.Errorf("endpoint id %q must have the form Service.name and at most %d bytes", printable.Cut(id, 2*MaxEndpointID), MaxEndpointID)
	}
	return nil
}

// CheckName reports what is wrong with a name that becomes part of a queue's.
func CheckName(what, name string) error {
	if len(name) > MaxName || !namePattern.MatchString(name) {
		return fmt.Errorf("%s %q must be 1 to %d bytes of letters, digits, '.', '_' and '-'", what, printable.Cut(name, 2*MaxName), MaxName)
	}
	return nil
}

func (e *Envelope) checkLimits() error {
	switch {
	case e.depth() > MaxDepth:
		return jsonvalue.Unsendable("the call stack is deeper than %d; look for runaway recursion", MaxDepth)
	case e.Calls > MaxCalls:
		return jsonvalue.Unsendable("the flow has made more than %d calls; look for a runaway loop", MaxCalls)
	}
	return nil
}

// ValueBytes returns the size of the application's values that the envelope holds as
// JSON, which is most of a large one.
func (e *Envelope) ValueBytes() int {
	size := len(e.Data) + e.valueBytes()
	for _, caller := range e.Stack {
		size += caller.valueBytes()
	}
	for _, value := range e.Properties {
		size += len(value)
	}
	return size
}

func (c Context) valueBytes() int {
	size := len(c.State)
	for _, undo := range c.Undos {
		for _, request := range undo.Requests {
			size += len(request)
		}
	}
	return size
}
