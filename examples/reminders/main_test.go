package main

func Example() {
	main()
	// Output:
	// A: [Invoice.chase Invoice.chase:Remind Invoice.chase:Remind Invoice.chase:Remind Debt.collect]
	// B: [Invoice.chase Invoice.chase:Remind Invoice.chase:Remind Debt.collect]
	// reminders: [A1 A2 B2]
}
