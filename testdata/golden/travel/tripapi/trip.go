// Package tripapi has a topic beside its endpoints, and aliases of another package's types.
package tripapi

import "github.com/matsgen/matsgen/testdata/golden/travel/hotelapi"

// A Trip is a stay at any of several hotels.
//
//mats:request Trip.book
//mats:request Trip.waitlist
type Trip struct {
	City  string          `json:"city"`
	Stays []hotelapi.Stay `json:"stays"`
}

//mats:reply Trip.book
//mats:reply Trip.waitlist
type Booking = hotelapi.Room

//mats:request Trip.refund
//mats:reply Trip.refund
type Refund = Booking

// Booked says that a trip is certain.
//
//mats:topic Trip.booked
type Booked struct {
	Room int `json:"room"`
}
