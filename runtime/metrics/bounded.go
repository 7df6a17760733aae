package metrics

import (
	"sync"
	"unicode/utf8"
)

const (
	maxValues = 500
	maxLength = 200
	// other stands for the values past those limits.
	other = "other"
)

// bounded limits a label whose values come from application code.
type bounded struct {
	mu   sync.Mutex
	seen map[[2]string]bool
}

// label returns value, if there is room for it. It counts once for each owner.
func (b *bounded) label(owner, value string) string {
	b.mu.Lock()
	defer b.mu.Unlock()
	key := [2]string{owner, value}
	if b.seen[key] {
		return value
	}
	if len(b.seen) == maxValues || len(value) > maxLength || !utf8.ValidString(value) {
		return other
	}
	if b.seen == nil {
		b.seen = map[[2]string]bool{}
	}
	b.seen[key] = true
	return value
}
