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
				pool := NewPool(t.Context())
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

func TestIdleAndBusyGoroutinesEndWithThePool(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		life, end := context.WithCancel(t.Context())
		pool := NewPool(life)
		var runs sync.WaitGroup
		for i := range 256 {
			runs.Go(func() {
				if err := pool.Run(t.Context(), func() error { time.Sleep(time.Duration(1+2*(i%2)) * time.Second); return nil }); err != nil {
					t.Error(err)
				}
			})
		}
		time.Sleep(2 * time.Second)
		end()
		runs.Wait()
	})
}
