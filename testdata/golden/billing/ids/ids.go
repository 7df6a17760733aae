// Package ids has the types of keys, and no directives.
package ids

// Customer identifies a customer.
type Customer int64

// Of identifies a T.
type Of[T any] string
