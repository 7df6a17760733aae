package rabbit

import (
	"context"
	"time"
)

// sleep waits for d, unless ctx ends first.
func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// callWithin waits for a call that cannot be cancelled, as the library's cannot, until
// ctx ends or the limit has passed. The call is then left to finish alone. If it
// succeeds after all, undo follows it, unless that is nil.
func callWithin(ctx context.Context, limit time.Duration, call func() error, undo func()) error {
	ctx, cancel := context.WithTimeoutCause(ctx, limit, errNoAnswer)
	defer cancel()
	result := make(chan error)
	go func() {
		err := call()
		select {
		case result <- err:
		case <-ctx.Done():
			if err == nil && undo != nil {
				undo()
			}
		}
	}()
	select {
	case err := <-result:
		return err
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// signal leaves a token in a channel with a buffer of one.
func signal(wake chan<- struct{}) {
	select {
	case wake <- struct{}{}:
	default:
	}
}
