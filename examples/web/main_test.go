package main

func Example() {
	main()
	// Output:
	// 200 (application/json) {"sku":"tea","left":12}
	// 404 (text/plain; charset=utf-8) we do not sell <b>jam
	// 400 (text/plain; charset=utf-8) that is not a name
}
