// Choreography books a flight and a hotel with nobody in charge: each service
// reacts to the events of the others, and compensates for itself.
package main

import (
	"context"
	"fmt"
	"strings"

	"github.com/matsgen/matsgen/examples/internal/demo"
	"github.com/matsgen/matsgen/runtime/mats"
)

//go:generate go tool matsgen

//mats:topic Trip.requested
//mats:topic Flight.booked as=FlightBooked
//mats:topic Flight.cancelled as=FlightCancelled
//mats:topic Hotel.booked as=HotelBooked
//mats:topic Hotel.full as=HotelFull
type Trip struct {
	ID   int
	City string
}

func hostAirline(node *mats.Node) {
	flights := NewFlightClient(node)
	SubscribeRequested(node, "Flight.book", func(ctx context.Context, s *mats.Stage, t Trip) error {
		if _, err := s.Tx().ExecContext(ctx, `INSERT INTO seats VALUES ($1, $2)`, t.ID, t.City); err != nil {
			return err
		}
		return flights.FlightBooked.Publish(ctx, t) // commits with the seat
	})
	SubscribeHotelFull(node, "Flight.cancel", func(ctx context.Context, s *mats.Stage, t Trip) error {
		if _, err := s.Tx().ExecContext(ctx, `DELETE FROM seats WHERE trip = $1`, t.ID); err != nil {
			return err
		}
		return flights.FlightCancelled.Publish(ctx, t)
	})
}

func hostHotel(node *mats.Node) {
	hotels := NewHotelClient(node)
	SubscribeFlightBooked(node, "Hotel.book", func(ctx context.Context, s *mats.Stage, t Trip) error {
		if t.City == "Venice" {
			return hotels.HotelFull.Publish(ctx, t)
		}
		if _, err := s.Tx().ExecContext(ctx, `INSERT INTO rooms VALUES ($1, $2)`, t.ID, t.City); err != nil {
			return err
		}
		return hotels.HotelBooked.Publish(ctx, t)
	})
}

func hostAgency(node *mats.Node, news demo.News) {
	announce := func(result string) func(context.Context, *mats.Stage, Trip) error {
		return func(_ context.Context, s *mats.Stage, t Trip) error {
			news.Tell(s, t.City+" is "+result)
			return nil
		}
	}
	SubscribeHotelBooked(node, "Trip.confirm", announce("booked"))
	SubscribeFlightCancelled(node, "Trip.regret", announce("called off"))
}

func run(ctx context.Context, sys *demo.System) error {
	agency := sys.Node("agency")
	airline := sys.Node("airline", `CREATE TABLE seats (trip INTEGER PRIMARY KEY, city TEXT)`)
	hotel := sys.Node("hotel", `CREATE TABLE rooms (trip INTEGER PRIMARY KEY, city TEXT)`)
	news := make(demo.News, 1)
	hostAgency(agency, news)
	hostAirline(airline)
	hostHotel(hotel)
	// A subscription misses what is published before it has ever started.
	if err := demo.Start(ctx, agency, airline, hotel); err != nil {
		return err
	}

	for _, trip := range []Trip{{ID: 1, City: "Oslo"}, {ID: 2, City: "Venice"}} {
		if err := NewTripClient(agency).Requested.Publish(ctx, trip); err != nil {
			return err
		}
		fmt.Println(news.Next(ctx))
	}
	seats, err := sys.Lines(ctx, "airline", `SELECT city FROM seats ORDER BY trip`)
	fmt.Println("seats held:", strings.Join(seats, ", "))
	return err
}

func main() { demo.Run(run) }
