// Saga books a flight, a hotel and perhaps a tour. If one of them fails or takes
// too long, what was booked is cancelled again, newest first.
package main

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/matsgen/matsgen/examples/internal/demo"
	"github.com/matsgen/matsgen/runtime/mats"
)

//go:generate go tool matsgen

//mats:request Trip.book
type Trip struct {
	City string
	Tour bool
}

//mats:reply Trip.book
type Itinerary struct{ Bookings []Booking }

//mats:request Flight.reserve as=Flight
//mats:request Hotel.reserve as=Hotel
//mats:request Tour.reserve as=Tour
type Wish struct{ City string }

// A Booking is a supplier's reply, and also the request that undoes it.
//
//mats:reply Flight.reserve
//mats:reply Hotel.reserve
//mats:reply Tour.reserve
//mats:request Flight.cancel as=CancelFlight
//mats:request Hotel.cancel as=CancelHotel
//mats:request Tour.cancel as=CancelTour
type Booking struct{ What string }

//mats:state Trip.book
//mats:stage Flight calls Flight.reserve undo=Flight.cancel
//mats:stage Hotel  calls Hotel.reserve  undo=Hotel.cancel
//mats:stage Tour   calls Tour.reserve   undo=Tour.cancel timeout=200ms catch
type bookState struct {
	Trip     Trip
	Bookings []Booking
}

type book struct{}

func (book) Start(_ context.Context, f *BookFlow, trip Trip) (mats.Outcome, error) {
	f.State.Trip = trip
	return f.Flight(Wish{City: trip.City})
}

func (book) OnFlight(_ context.Context, f *BookFlow, seat Booking) (mats.Outcome, error) {
	f.State.Bookings = append(f.State.Bookings, seat)
	return f.Hotel(Wish{City: f.State.Trip.City})
}

func (book) OnHotel(_ context.Context, f *BookFlow, room Booking) (mats.Outcome, error) {
	f.State.Bookings = append(f.State.Bookings, room)
	if f.State.Trip.Tour {
		return f.Tour(Wish{City: f.State.Trip.City})
	}
	return f.Reply(Itinerary{Bookings: f.State.Bookings})
}

func (book) OnTour(_ context.Context, f *BookFlow, ticket Booking) (mats.Outcome, error) {
	return f.Reply(Itinerary{Bookings: append(f.State.Bookings, ticket)})
}

func (book) OnTourFailed(_ context.Context, f *BookFlow, failure *mats.Failure) (mats.Outcome, error) {
	if failure.Code == mats.CodeTimeout {
		return f.Fail(&mats.Failure{Code: "no-tour", Message: "the guide did not answer"})
	}
	return f.Fail(failure)
}

const ledger = `CREATE TABLE ledger (entry TEXT NOT NULL)`

// A supplier sells one kind of thing.
type supplier struct{ sells, soldOutIn string }

func (p supplier) reserve(ctx context.Context, s *mats.Stage, w Wish) (Booking, error) {
	if w.City == p.soldOutIn {
		return Booking{}, &mats.Failure{Code: "sold-out", Message: "no " + p.sells + " in " + w.City}
	}
	b := Booking{What: w.City + " " + p.sells}
	_, err := s.Tx().ExecContext(ctx, `INSERT INTO ledger VALUES ($1)`, "booked "+b.What)
	return b, err
}

func cancel(ctx context.Context, s *mats.Stage, b Booking) error {
	_, err := s.Tx().ExecContext(ctx, `INSERT INTO ledger VALUES ($1)`, "cancelled "+b.What)
	return err
}

func run(ctx context.Context, sys *demo.System) error {
	// The suppliers share a ledger here only so that it shows the order of events.
	agency, suppliers, guide := sys.Node("agency"), sys.Node("suppliers", ledger), sys.Node("suppliers")
	HostBook(agency, book{})
	HostFlight(suppliers, supplier{sells: "flight"}.reserve)
	HostHotel(suppliers, supplier{sells: "hotel", soldOutIn: "Venice"}.reserve)
	HostCancelFlight(suppliers, cancel)
	HostCancelHotel(suppliers, cancel)
	if err := demo.Start(ctx, agency, suppliers); err != nil {
		return err
	}

	for _, trip := range []Trip{{City: "Oslo"}, {City: "Venice"}, {City: "Cairo", Tour: true}} {
		itinerary, err := NewTripClient(agency).Book.Call(ctx, trip)
		if failure, ok := errors.AsType[*mats.Failure](err); ok {
			fmt.Println(trip.City, "failed:", failure)
		} else if err != nil {
			return err
		} else {
			fmt.Println(trip.City, "booked:", itinerary.Bookings)
		}
	}

	// The guide comes back, finds the old request and books it. That is undone too.
	news := make(demo.News, 1)
	HostTour(guide, supplier{sells: "tour"}.reserve)
	HostCancelTour(guide, func(ctx context.Context, s *mats.Stage, b Booking) error {
		news.Tell(s, "too late: "+b.What)
		return cancel(ctx, s, b)
	})
	if err := guide.Start(ctx); err != nil {
		return err
	}
	fmt.Println(news.Next(ctx))

	entries, err := sys.Lines(ctx, "suppliers", `SELECT entry FROM ledger ORDER BY rowid`)
	fmt.Println(strings.Join(entries, "\n"))
	return err
}

func main() { demo.Run(run) }
