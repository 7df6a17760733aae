package main

func Example() {
	main()
	// Output:
	// 2 kg: bicycle for 300 cents, declined by []
	// 40 kg: rail for 12000 cents, declined by [bicycle]
	// 900 kg: no carrier takes it
}
