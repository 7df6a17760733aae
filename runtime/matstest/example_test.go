package matstest_test

import (
	"errors"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/matsgen/matsgen/runtime/mats"
	"github.com/matsgen/matsgen/runtime/matstest"
	"github.com/matsgen/matsgen/testdata/golden/travel/hotelapi"
	"github.com/matsgen/matsgen/testdata/golden/travel/trip"
	"github.com/matsgen/matsgen/testdata/golden/travel/tripapi"
)

// t stands for the parameter of a test. An example has none, so TestExamples sets
// it and runs them.
var t *testing.T

func TestExamples(test *testing.T) {
	for name, example := range map[string]func(){"package": Example, "RunStage": ExampleRunStage, "DeadLetters": ExampleFabric_DeadLetters} {
		test.Run(name, func(test *testing.T) {
			t = test
			example()
		})
	}
}

// Nobody approves a trip, so after 30 days it fails and its room is released.
func Example() {
	f := matstest.New(t)
	node := f.Node("trips", matstest.Schema(trip.Schema))
	trip.Host(node)
	trips, hotel := tripapi.NewTripClient(node), hotelapi.NewHotelClient(node)
	matstest.Fake(f, hotel.Reserve).Reply(hotelapi.Room{Number: 7})
	release := matstest.FakeTerminator(f, hotel.Release)

	booking := matstest.Request(f, trips.Book, tripapi.Trip{City: "Oslo", Stays: []hotelapi.Stay{{Hotel: "Grand"}}})
	f.Advance(30 * 24 * time.Hour)

	_, err := booking.Reply()
	if failure, ok := errors.AsType[*mats.Failure](err); !ok || failure.Code != mats.CodeTimeout {
		t.Errorf("got %v, want a timeout", err)
	}
	if diff := cmp.Diff([]hotelapi.Room{{Number: 7}}, release.Requests()); diff != "" {
		t.Error(diff)
	}
}

func ExampleRunStage() {
	f := matstest.New(t)
	oslo := tripapi.Trip{City: "Oslo", Stays: []hotelapi.Stay{{Hotel: "Grand"}}}
	result := matstest.RunStage(f, f.Node("trips"), trip.Booking{}.Start, trip.BookState{}, oslo)

	want := matstest.Outcome{Kind: matstest.Calls, Stage: "Reserve", Endpoint: "Hotel.reserve"}
	if result.Outcome != want || result.State.Trip.City != "Oslo" {
		t.Errorf("got %+v", result)
	}
	if request := matstest.Value[hotelapi.Stay](result); request.Hotel != "Grand" {
		t.Errorf("asked for %v", request)
	}
}

func ExampleFabric_DeadLetters() {
	f := matstest.New(t)
	node := f.Node("trips")
	trip.Host(node)

	matstest.Request(f, tripapi.NewTripClient(node).Book, tripapi.Trip{})
	if dead := f.DeadLetters(); len(dead) != 1 || dead[0].Error != "no city" || dead[0].Attempts != 6 {
		t.Errorf("got %v", dead)
	}
}
