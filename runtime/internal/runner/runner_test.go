package runner

import (
	"context"
	"errors"
	"runtime"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

// These tests rely on synctest to fail if a goroutine is left behind.

func TestAPoolOutlivesWhateverItsCodeDoes(t *testing.T) {
	for want, code := range map[string]func() error{
		"no stock":          func() error { return errors.New("no stock") },
		"panic: oops":       func() error { panic("oops") },
		"runtime.Goexit":    func() error { runtime.Goexit(); return nil },
		"deadline exceeded": func() error { time.Sleep(time.Hour); return errors.New("too late") },
	} {
		t.Run(want, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				var pool Pool
				defer pool.Close()
				ctx, cancel := context.WithTimeout(t.Context(), time.Second)
				defer cancel()
				if err := pool.Run(ctx, code); err == nil || !strings.Contains(err.Error(), want) {
					t.Errorf("got %v", err)
				}
				time.Sleep(2 * time.Hour)
				if err := pool.Run(t.Context(), func() error { return nil }); err != nil {
					t.Errorf("the next run got %v", err)
				}
			})
		})
	}
}

func TestCloseEndsIdleAndBusyGoroutines(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var pool Pool
		var runs sync.WaitGroup
		for i := range 4 * maxIdle {
			runs.Go(func() {
				if err := pool.Run(t.Context(), func() error { time.Sleep(time.Duration(1+2*(i%2)) * time.Second); return nil }); err != nil {
					t.Error(err)
				}
			})
		}
		time.Sleep(2 * time.Second)
		pool.Close()
		runs.Wait()
	})
}
