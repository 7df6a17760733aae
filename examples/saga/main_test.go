package main

func Example() {
	main()
	// Output:
	// Oslo booked: [{Oslo flight} {Oslo hotel}]
	// Venice failed: sold-out: no hotel in Venice
	// Cairo failed: no-tour: the guide did not answer
	// too late: Cairo tour
	// booked Oslo flight
	// booked Oslo hotel
	// booked Venice flight
	// cancelled Venice flight
	// booked Cairo flight
	// booked Cairo hotel
	// cancelled Cairo hotel
	// cancelled Cairo flight
	// booked Cairo tour
	// cancelled Cairo tour
}
