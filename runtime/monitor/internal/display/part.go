package display

// MaxRows bounds a table.
const MaxRows = 300

// A Part is the start of a list that may be too long for a page.
type Part[T any] struct {
	Items   []T
	Omitted int
}

// FirstOf returns at most limit items, and counts the rest.
func FirstOf[T any](items []T, limit int) Part[T] {
	limit = min(max(limit, 0), len(items))
	return Part[T]{items[:limit:limit], len(items) - limit}
}
