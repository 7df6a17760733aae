package model

// A Shape is what a type looks like in JSON.
type Shape struct{}
