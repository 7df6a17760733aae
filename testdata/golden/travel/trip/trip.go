// Package trip has every kind of stage, and every modifier. The tests of matstest run it.
package trip

import (
	"context"
	"errors"
	"time"

	"github.com/matsgen/matsgen/runtime/mats"
	"github.com/matsgen/matsgen/testdata/golden/travel/hotelapi"
	"github.com/matsgen/matsgen/testdata/golden/travel/tripapi"
)

//mats:state Trip.book
//mats:stage Quotes  gathers Hotel.quote catch timeout=1500ms
//mats:stage Reserve calls Hotel.reserve undo=Hotel.release timeout=30s catch
//mats:stage Approve awaits Approval timeout=30d catch
//mats:stage Confirm takes Approval
//mats:goto Waitlist Trip.waitlist
type BookState struct {
	Trip tripapi.Trip  `json:"trip"`
	Room hotelapi.Room `json:"room"`
}

// An Approval is a manager's answer.
type Approval struct {
	Granted bool `json:"granted"`
	Urgent  bool `json:"urgent"`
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

// Schema creates the service's table.
const Schema = `CREATE TABLE bookings (room INTEGER PRIMARY KEY)`

// Host hosts Trip.book.
func Host(node *mats.Node) {
	HostBook(node, Booking{tripapi.NewTripClient(node)})
}

// Booking implements Trip.book.
type Booking struct {
	Trips *tripapi.TripClient
}

func (Booking) Start(_ context.Context, f *BookFlow, t tripapi.Trip) (mats.Outcome, error) {
	f.State.Trip = t
	switch {
	case t.City == "":
		return mats.Outcome{}, errors.New("no city")
	case len(t.Stays) == 1:
		return f.Reserve(t.Stays[0])
	}
	return f.Quotes(t.Stays)
}

func (Booking) OnQuotes(_ context.Context, f *BookFlow, quotes []mats.Result[hotelapi.Quote]) (mats.Outcome, error) {
	for i, quote := range quotes {
		if quote.Failure == nil {
			return f.Reserve(f.State.Trip.Stays[i])
		}
	}
	return f.Waitlist(f.State.Trip)
}

func (Booking) OnReserve(_ context.Context, f *BookFlow, room hotelapi.Room) (mats.Outcome, error) {
	f.State.Room = room
	return f.Approve(f.State.Trip.City)
}

func (Booking) OnReserveFailed(_ context.Context, f *BookFlow, failure *mats.Failure) (mats.Outcome, error) {
	return f.Fail(failure)
}

func (Booking) OnApprove(_ context.Context, f *BookFlow, a Approval) (mats.Outcome, error) {
	if !a.Granted {
		return f.Fail(&mats.Failure{Code: "refused", Message: "the trip was not approved"})
	}
	if a.Urgent {
		return f.Confirm(a, mats.Direct())
	}
	return f.Confirm(a, mats.After(5*time.Second))
}

func (Booking) OnApproveFailed(_ context.Context, f *BookFlow, failure *mats.Failure) (mats.Outcome, error) {
	return f.Fail(failure)
}

func (b Booking) OnConfirm(ctx context.Context, f *BookFlow, _ Approval) (mats.Outcome, error) {
	if _, err := f.Tx().ExecContext(ctx, `INSERT INTO bookings VALUES ($1)`, f.State.Room.Number); err != nil {
		return mats.Outcome{}, err
	}
	if err := b.Trips.Booked.Publish(ctx, tripapi.Booked{Room: f.State.Room.Number}); err != nil {
		return mats.Outcome{}, err
	}
	return f.Reply(f.State.Room)
}
