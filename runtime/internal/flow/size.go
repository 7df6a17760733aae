package flow

import (
	"cmp"
	"fmt"

	"github.com/matsgen/matsgen/runtime/internal/jsonvalue"
)

// A SizeLimit bounds the body of a message. The zero value is the format's own, MaxWireSize.
type SizeLimit struct {
	bytes   int
	setting string
}

// NewSizeLimit returns the smaller of the format's limit and a broker's, which the named setting raises.
func NewSizeLimit(brokers int, setting string) SizeLimit {
	if brokers >= MaxWireSize {
		return SizeLimit{}
	}
	return SizeLimit{max(brokers, 1), cmp.Or(setting, "configuration")}
}

// Bytes returns the size of the largest body.
func (l SizeLimit) Bytes() int { return cmp.Or(l.bytes, MaxWireSize) }

// Check refuses a size past the limit with a [*SizeError]. form says how it was measured.
func (l SizeLimit) Check(size int, form string) error {
	if size <= l.Bytes() {
		return nil
	}
	return &SizeError{size, form, l}
}

// A SizeError is the refusal of a body for its size.
type SizeError struct {
	size  int
	form  string
	limit SizeLimit
}

func (e *SizeError) Error() string {
	text := fmt.Sprintf("it has %d bytes %s, and the limit is %d", e.size, e.form, e.limit.Bytes())
	if e.limit.setting != "" {
		text += ", which follows from the broker's " + e.limit.setting
	}
	return text
}

// Excess returns by how many bytes the body is too large.
func (e *SizeError) Excess() int { return e.size - e.limit.Bytes() }

// CheckSend is Check for a message that is about to be sent, so its error is also unsendable.
func (l SizeLimit) CheckSend(size int, form string) error {
	if err := l.Check(size, form); err != nil {
		return jsonvalue.Unsendable("%w", err)
	}
	return nil
}
