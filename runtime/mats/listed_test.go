package mats_test

import (
	"context"
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/matsgen/matsgen/runtime/codegen"
	"github.com/matsgen/matsgen/runtime/driver"
	"github.com/matsgen/matsgen/runtime/mats"
)

func TestTimersAndRetriesAreListedButNotThoseOfWaits(t *testing.T) {
	onEachStore(t, func(f *fabric) {
		node := f.node()
		hostParkers(node)
		noter := hostNoter(node, "T.note")
		failing := hostTerminator(node, "T.fail", func(context.Context, *mats.Stage, string) error {
			return errors.New("not now")
		}, mats.Retry(mats.RetryPolicy{Delay: time.Hour}))
		f.start(node)
		f.check(noter.Send(f.ctx, "", mats.TraceID("at once")))
		f.check(noter.Send(f.ctx, "", mats.TraceID("timer"), mats.After(1000*time.Hour)))
		f.check(failing.Send(f.ctx, "", mats.TraceID("retry")))
		f.check(codegen.NewTerminator[string](node, "T.await").Send(f.ctx, "key", mats.TraceID("wait")))

		store, query := f.store, driver.WaitQuery{Prefix: f.prefix}
		f.eventually("each is listed once", func() bool {
			var got []string
			for _, e := range append(must(store.ListWaits(f.ctx, query)).Entries, must(store.ListTimers(f.ctx, query, time.Now())).Entries...) {
				if e.Since.IsZero() || !e.Due.After(e.Since) {
					f.Errorf("%s waits from %v until %v", e.TraceID, e.Since, e.Due)
				}
				got = append(got, e.TraceID+" "+e.Activity+" "+e.Stage[len(f.prefix):])
			}
			return slices.Equal(got, []string{"wait awaiting T.await:Back", "retry retrying T.fail", "timer sleeping T.note"})
		})
	})
}
