// Package trip has every kind of stage, and every modifier.
package trip

import (
	"context"

	"github.com/matsgen/matsgen/runtime/mats"
	"github.com/matsgen/matsgen/testdata/golden/travel/hotelapi"
	"github.com/matsgen/matsgen/testdata/golden/travel/tripapi"
)

//mats:state Trip.book
//mats:stage Quotes  gathers Hotel.quote catch timeout=1500ms
//mats:stage Reserve calls Hotel.reserve undo=Hotel.release timeout=30s catch
//mats:stage Approve awaits Approval timeout=30d catch
//mats:goto Waitlist Trip.waitlist
type bookState struct {
	Trip tripapi.Trip  `json:"trip"`
	Room hotelapi.Room `json:"room"`
}

// An Approval is a manager's answer.
type Approval struct {
	Granted bool `json:"granted"`
}

// The undo and the goto agree with their endpoints only through aliases.
//
//mats:state Trip.waitlist
//mats:stage All   gathers Hotel.reserve timeout=1h30m undo=Trip.refund
//mats:stage Offer awaits Approval
//mats:stage Retry takes Approval
//mats:goto Direct Hotel.reserve
type waitlistState struct{}

//mats:request Trip.abandon
//mats:state Trip.abandon
//mats:goto Release Hotel.release
type Abandon struct{}

// Host hosts Trip.book.
func Host(node *mats.Node) {
	HostBook(node, book{})
}

type book struct{}

func (book) Start(_ context.Context, f *BookFlow, t tripapi.Trip) (mats.Outcome, error) {
	f.State.Trip = t
	return f.Quotes(t.Stays)
}

func (book) OnQuotes(_ context.Context, f *BookFlow, quotes []mats.Result[hotelapi.Quote]) (mats.Outcome, error) {
	for i, quote := range quotes {
		if quote.Failure == nil {
			return f.Reserve(f.State.Trip.Stays[i])
		}
	}
	return f.Waitlist(f.State.Trip)
}

func (book) OnReserve(_ context.Context, f *BookFlow, room hotelapi.Room) (mats.Outcome, error) {
	f.State.Room = room
	return f.Approve(f.TraceID())
}

func (book) OnReserveFailed(_ context.Context, f *BookFlow, _ *mats.Failure) (mats.Outcome, error) {
	return f.Waitlist(f.State.Trip)
}

func (book) OnApprove(_ context.Context, f *BookFlow, a Approval) (mats.Outcome, error) {
	if !a.Granted {
		return f.Fail(&mats.Failure{Code: "refused", Message: "the trip was not approved"})
	}
	return f.Reply(f.State.Room)
}

func (book) OnApproveFailed(_ context.Context, f *BookFlow, failure *mats.Failure) (mats.Outcome, error) {
	return f.Fail(failure)
}
