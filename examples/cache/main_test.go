package main

func Example() {
	main()
	// Output:
	// tea costs 300, cached: false
	// tea costs 300, cached: false
	// tea costs 300, cached: true
	// tea costs 300, cached: true
	// a replica forgot tea
	// a replica forgot tea
	// tea costs 350, cached: false
	// tea costs 350, cached: false
}
