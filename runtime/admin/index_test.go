package admin_test

import (
	"bytes"
	"fmt"
	"log/slog"
	"strings"
	"testing"

	"github.com/matsgen/matsgen/runtime/admin"
	"github.com/matsgen/matsgen/runtime/internal/flow"
)

func TestIndexCoversTheWholeBox(t *testing.T) {
	r := inMemory(t)
	r.bury(letters(2500)...)
	r.bury(letter(2500, func(_ *flow.Envelope, c *flow.Cause) { c.Error = "rare\nin Deep.Stack" }))
	examined := 0
	index := must(r.Index(r.ctx, dead, admin.Query{}, func(n, _ int) { examined = n }))
	r.equal([]any{examined, index.Count, index.Causes[0].Text(), index.Causes[0].Count, index.Causes[1].Count}, []any{2501, 2501, "order … has no price", 2500, 1})
	r.equal(index.Narrow(admin.Query{Text: "deep.stack"}).Letters[0].TraceID, "trace2500")

	some := index.Narrow(admin.Query{Text: "trace249"})
	r.equal([]any{some.Count, some.Total, some.Narrow(admin.Query{}) == nil}, []any{11, 2501, true})
	r.bury(letter(2491))
	gone := some.Letters[0].ID
	must(r.Delete(r.ctx, dead, admin.Action{IDs: []string{gone}}))
	result := must(r.Delete(r.ctx, dead, admin.Action{All: true, Within: some.Select()}))
	r.equal([]any{result.Done, result.Missing, must(r.Count(r.ctx, dead))}, []any{10, []string{gone}, 2491})
}

func TestFullIndexStillCountsAndFindsAll(t *testing.T) {
	r := inMemory(t)
	const total = 10_000
	filler := strings.Repeat("-", 8000)
	for i := range total {
		r.bury(letter(i, func(_ *flow.Envelope, c *flow.Cause) { c.Error = fmt.Sprintf("long %s\nline%d.", filler, i) }))
	}
	index := must(r.Index(r.ctx, dead, admin.Query{}, nil))
	if len(index.Letters) == total || index.Size() > 65<<20 {
		t.Fatalf("the index has %d letters in %d bytes", len(index.Letters), index.Size())
	}
	last := admin.Query{Text: "line9999."}
	r.equal([]any{index.Causes[0].Count, index.Select().Count, index.Narrow(last) == nil}, []any{total, len(index.Letters), true})
	r.equal(must(r.Index(r.ctx, dead, last, nil)).Letters[0].TraceID, "trace9999")
}

func TestLogNamesEveryFlow(t *testing.T) {
	r := inMemory(t)
	var log bytes.Buffer
	r.config.Logger = slog.New(slog.NewJSONHandler(&log, nil))
	r.bury(letters(250)...)
	r.bury(letter(250, func(e *flow.Envelope, _ *flow.Cause) { e.Report = true }))
	must(r.connect(patience).Reissue(r.ctx, dead, all))
	for i := range 251 {
		r.equal(strings.Count(log.String(), fmt.Sprintf(`"trace%d"`, i)) == 1, i < 250)
	}
}
