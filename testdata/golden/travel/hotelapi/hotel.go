// Package hotelapi has endpoints to gather and undo, and a service with only a topic.
package hotelapi

// A Stay is some nights at one hotel.
//
//mats:request Hotel.quote
//mats:request Hotel.reserve
type Stay struct {
	Hotel  string `json:"hotel"`
	Nights int    `json:"nights"`
}

// A Quote is the price of a stay.
//
//mats:reply Hotel.quote
type Quote struct {
	Cents int `json:"cents"`
}

// A Room is held until it is released.
//
//mats:reply Hotel.reserve
//mats:request Hotel.release
type Room struct {
	Number int `json:"number"`
}

//mats:topic Rates.changed.v2 as=RatesChanged
type RateChange struct {
	Hotel string `json:"hotel"`
}
