package testserver

import (
	"errors"
	"fmt"
	"runtime"
	"sync"
	"testing"
)

// verdict records how a helper ended a test.
type verdict struct {
	testing.TB
	got string
}

func (v *verdict) Skip(...any)  { v.got = "skip"; runtime.Goexit() }
func (v *verdict) Fatal(...any) { v.got = "fail"; runtime.Goexit() }

func TestOnlyAMissingServerSkipsAndOnlyIfAllowed(t *testing.T) {
	missing := fmt.Errorf("an imaginary server is %w", ErrNotInstalled)
	announced.Store(missing.Error(), true) // spares the terminal a false alarm
	for _, c := range []struct {
		required string
		err      error
		want     string
	}{
		{"", nil, ""},
		{"", missing, "skip"},
		{"1", missing, "fail"},
		{"", errors.New("did not start"), "fail"},
	} {
		t.Setenv("MATSGEN_REQUIRE_SERVERS", c.required)
		v := &verdict{TB: t}
		var test sync.WaitGroup
		test.Go(func() { Require(v, c.err) })
		test.Wait()
		if v.got != c.want {
			t.Errorf("required=%q, error %v: got %q, want %q", c.required, c.err, v.got, c.want)
		}
	}
}
