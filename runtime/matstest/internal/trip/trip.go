// Package trip is the service that the tests of matstest test.
package trip

import (
	"context"
	"errors"
	"time"

	"github.com/matsgen/matsgen/runtime/mats"
)

//go:generate go tool matsgen

// Trip asks for a room in a city.
//
//mats:request Trip.book
//mats:request Trip.waitlist
//mats:request Trip.remind
//mats:request Hotel.quote
//mats:request Hotel.reserve
type Trip struct {
	City string `json:"city"`
}

// Room is one that is offered or held.
//
//mats:reply Trip.book
//mats:reply Trip.waitlist
//mats:reply Hotel.quote
//mats:reply Hotel.reserve
//mats:request Hotel.release
//mats:topic Trip.booked
type Room struct {
	Number int `json:"number"`
}

// Approval is a manager's consent.
type Approval struct {
	By string `json:"by"`
}

// BookState is what Trip.book remembers.
//
//mats:state Trip.book
//mats:stage Reserve calls Hotel.reserve undo=Hotel.release timeout=30s
//mats:stage Approve awaits Approval timeout=30d
//mats:stage Quotes  gathers Hotel.quote
//mats:stage Confirm takes Approval
//mats:goto Waitlist Trip.waitlist
type BookState struct {
	City string `json:"city"`
	Room Room   `json:"room"`
}

// RemindState makes Trip.remind a terminator with stages.
//
//mats:state Trip.remind
type RemindState struct{}

// Schema creates the service's table.
const Schema = `CREATE TABLE bookings (room INTEGER PRIMARY KEY)`

// Booking implements Trip.book.
type Booking struct {
	Trips *TripClient
}

// Host puts Trip.book on a node.
func Host(node *mats.Node) { HostBook(node, Booking{NewTripClient(node)}) }

// Start reserves a room, or looks for one if any city will do.
func (Booking) Start(_ context.Context, f *BookFlow, t Trip) (mats.Outcome, error) {
	switch f.State.City = t.City; t.City {
	case "":
		return mats.Outcome{}, errors.New("no city")
	case "anywhere":
		return f.Quotes([]Trip{{"Oslo"}, {"Rome"}})
	}
	return f.Reserve(t)
}

// OnQuotes joins the waiting list.
func (Booking) OnQuotes(_ context.Context, f *BookFlow, _ []Room) (mats.Outcome, error) {
	return f.Waitlist(Trip{f.State.City})
}

// OnReserve waits for approval.
func (Booking) OnReserve(_ context.Context, f *BookFlow, room Room) (mats.Outcome, error) {
	f.State.Room = room
	return f.Approve(f.State.City)
}

// OnApprove leaves time for second thoughts, except to the boss.
func (Booking) OnApprove(_ context.Context, f *BookFlow, a Approval) (mats.Outcome, error) {
	if a.By == "boss" {
		return f.Confirm(a, mats.Direct())
	}
	return f.Confirm(a, mats.After(5*time.Second))
}

// OnConfirm records and announces the booking.
func (b Booking) OnConfirm(ctx context.Context, f *BookFlow, _ Approval) (mats.Outcome, error) {
	if _, err := f.Tx().ExecContext(ctx, `INSERT INTO bookings VALUES ($1)`, f.State.Room.Number); err != nil {
		return mats.Outcome{}, err
	}
	if err := b.Trips.Booked.Publish(ctx, f.State.Room); err != nil {
		return mats.Outcome{}, err
	}
	return f.Reply(f.State.Room)
}
