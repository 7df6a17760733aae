package admin_test

import (
	"testing"

	"github.com/matsgen/matsgen/internal/testserver"
	"github.com/matsgen/matsgen/runtime/admin"
	"github.com/matsgen/matsgen/runtime/nats"
)

func TestLookOutlastsAnActionOnNATS(t *testing.T) {
	t.Parallel()
	r := newRig(t, nats.New(testserver.NATS(t).URL()), "")
	const total = 1200 // more than one batch
	r.bury(letters(total)...)
	seen := 0
	r.check(r.Walk(r.ctx, dead, func(admin.Letter, int) {
		if seen++; seen == 1 {
			r.equal(must(r.Delete(r.ctx, dead, all)).Done, total)
		}
	}))
	r.equal(r.browse(dead).Total, 0)
}
