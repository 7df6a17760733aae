package main

func Example() {
	main()
	// Output:
	// taxi-17 is pending
	// the service has restarted
	// taxi-17 is approved
	// taxi-17 needs no decision
}
