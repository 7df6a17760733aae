// Package kinds shares its name, the name of a type and a service with another package.
package kinds

//mats:request Kinds.addItem
//mats:request 2nd.1st as=First
type Item struct{ Name string }
