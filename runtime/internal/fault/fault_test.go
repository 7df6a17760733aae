package fault

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/matsgen/matsgen/runtime/driver"
	"github.com/matsgen/matsgen/runtime/internal/flow"
	"github.com/matsgen/matsgen/runtime/internal/jsonvalue"
)

func TestFromKeepsOnlyTheReasonAndTheText(t *testing.T) {
	for err, want := range map[error]flow.Reason{
		errors.New("100%d plain"):                       flow.ReasonError,
		fmt.Errorf("mine: %w", driver.ErrUnavailable):   flow.ReasonError,
		fmt.Errorf("send: %w", jsonvalue.ErrUnsendable): flow.ReasonRefused,
		fmt.Errorf("wrapped: %w", Refusef("no stock")):  flow.ReasonRefused,
		ErrGoexit: flow.ReasonPanic,
	} {
		if got := From(err); got.Reason != want || got.Error() != err.Error() || IsTransient(got) {
			t.Errorf("From(%q) is %q, with the reason %s; transient: %t", err, got, got.Reason, IsTransient(got))
		}
	}
}

func TestRecoverSaysWhatPanickedAndWhere(t *testing.T) {
	got := From(Recover(func() error { panic("oops") }))
	if got.Reason != flow.ReasonPanic || !strings.Contains(got.Error(), "oops") || !strings.Contains(got.Error(), "fault_test.go") {
		t.Errorf("got %s: %v", got.Reason, got)
	}
}

func TestErrorsAreSortedByWhoseDoingTheyAre(t *testing.T) {
	type kind struct{ outage, transient, mayHaveCommitted bool }
	for err, want := range map[error]kind{
		nil:                   {},
		driver.ErrDuplicate:   {},
		driver.ErrUnavailable: {outage: true, transient: true, mayHaveCommitted: true},
		driver.ErrConflict:    {outage: true, transient: true},
		driver.ErrRuntimeSQL:  {transient: true},
		ErrDelayedByOutage:    {transient: true},

		errors.Join(driver.ErrUnavailable, driver.ErrNotBegun): {outage: true, transient: true},
	} {
		if got := (kind{IsOutage(err), IsTransient(err), MayHaveCommitted(err)}); got != want {
			t.Errorf("%v is %+v, want %+v", err, got, want)
		}
	}
}
