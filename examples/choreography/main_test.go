package main

func Example() {
	main()
	// Output:
	// Oslo is booked
	// Venice is called off
	// seats held: Oslo
}
