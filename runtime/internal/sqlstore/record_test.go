package sqlstore

import (
	"maps"
	"testing"
)

// Rows outlive the build that wrote them.
func TestStoredHeaders(t *testing.T) {
	t.Parallel()
	const stored = "\x01a\x02bc"
	headers := map[string]string{"a": "bc"}
	if got := string(encodeHeaders(headers)); got != stored {
		t.Errorf("encoded as %q", got)
	}
	if got, _ := decodeHeaders([]byte(stored)); !maps.Equal(got, headers) {
		t.Errorf("decoded as %q", got)
	}
	for n := 1; n < len(stored); n++ {
		corrupt := Record{Headers: []byte(stored[:n])}
		if _, err := readable([]Record{corrupt}); err == nil {
			t.Errorf("%q passed for headers", corrupt.Headers)
		}
		if rows, err := readable([]Record{corrupt, {}}); err != nil || len(rows) != 1 {
			t.Errorf("beside a corrupt row: got %d rows, %v", len(rows), err)
		}
	}
}
