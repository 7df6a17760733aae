package driver_test

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/matsgen/matsgen/runtime/driver"
)

func TestTimeLimitLeavesOutPauses(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		began := time.Now()
		outer, cancel := driver.WithTimeLimit(t.Context(), 10*time.Second)
		defer cancel()
		inner, cancel := driver.WithTimeLimit(outer, time.Hour)
		defer cancel()

		time.Sleep(4 * time.Second)
		first, second := driver.PauseTimeLimits(inner), driver.PauseTimeLimits(inner)
		time.Sleep(time.Minute)
		first()
		time.Sleep(time.Minute)
		second()
		<-inner.Done()
		if took := time.Since(began); took != 130*time.Second || !errors.Is(inner.Err(), context.DeadlineExceeded) {
			t.Errorf("it ended after %v with %v", took, inner.Err())
		}
	})
}
