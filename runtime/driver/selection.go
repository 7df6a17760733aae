package driver

import "time"

// A Selection narrows a claim of outbox rows. Its zero value takes them all.
type Selection struct {
	// Only, unless it is empty, leaves out the rows that are in none of its groups.
	Only []RowGroup
	// Except leaves out the rows that are in any of its groups.
	Except []RowGroup
	// From, if set, leaves out the rows that were due before it.
	From time.Time
	// Unclaimed leaves out the rows that have been claimed before.
	Unclaimed bool
	// Limit, if positive, lowers the number of rows that a claim may return.
	Limit int
}

// A RowGroup is the outbox rows for one destination whose headers and body take
// at least MinSize bytes.
type RowGroup struct {
	To      Queue
	MinSize int
}
