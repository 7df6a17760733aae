package postgres

import (
	"cmp"
	"slices"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
)

// An item is a part of what statements return. Each has its fields, then its rows, and then its tag.
type item struct {
	fields []pgconn.FieldDescription
	isRow  bool
	values [][]byte
	buffer []byte // holds the values
	tag    pgconn.CommandTag
}

// setRow copies values, which last only until the connection is next used.
func (it *item) setRow(values [][]byte) {
	size := 1 // so that an empty value is not nil, which is NULL
	for _, value := range values {
		size += len(value)
	}
	it.isRow, it.values, it.buffer = true, it.values[:0], slices.Grow(it.buffer[:0], size)
	for _, value := range values {
		if value != nil {
			it.buffer = append(it.buffer, value...)
			value = slices.Clip(it.buffer[len(it.buffer)-len(value):])
		}
		it.values = append(it.values, value)
	}
}

// A source is the items of a query, or of a batch, as they come over the connection.
type source struct {
	// rows belong to the current statement, and are nil between two.
	rows      pgx.Rows
	described bool
	// batch, if set, has so many statements left.
	batch results
	left  int
	err   error
}

func (s *source) Read(it *item) bool {
	if s.rows == nil {
		if s.left == 0 {
			return false
		}
		s.left--
		if s.rows, s.err = s.batch.Query(); s.err != nil {
			s.rows, s.left = nil, 0
			return false
		}
	}
	switch {
	case !s.described && s.rows.Err() == nil:
		it.fields, s.described = slices.Clone(s.rows.FieldDescriptions()), true
	case s.rows.Next():
		it.setRow(s.rows.RawValues())
	case s.rows.Err() != nil:
		return false
	default:
		it.isRow, it.tag = false, s.rows.CommandTag()
		s.rows, s.described = nil, false
	}
	return true
}

func (s *source) Close() error {
	err := s.err
	if s.rows != nil {
		s.rows.Close()
		err = s.rows.Err()
	}
	if s.batch != nil {
		err = cmp.Or(err, s.batch.Close())
	}
	return err
}
