package jsonvalue

import (
	"bytes"
	"encoding/json"
)

// CheckStrictly says why JSON that a person wrote is no T. Unlike a stage, it refuses a field
// that T lacks: that is a slip of the hand, and the field that was meant would be zero.
func CheckStrictly[T any](input []byte) error {
	if _, err := Unmarshal[T](input); err != nil {
		return err
	}
	strict := json.NewDecoder(bytes.NewReader(input))
	strict.DisallowUnknownFields()
	return strict.Decode(new(T))
}
