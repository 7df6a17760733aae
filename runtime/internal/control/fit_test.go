package control

import (
	"encoding/json"
	"strconv"
	"strings"
	"testing"

	"github.com/matsgen/matsgen/runtime/internal/flow"
)

func TestAnswerPastTheLimitIsShortenedOrAnError(t *testing.T) {
	const limit = 2000
	sent := func(action Action, answer Answer) (got Answer) {
		t.Helper()
		answer.Command = "id"
		body, err := answer.encode(action, flow.NewSizeLimit(limit, "max_size"))
		if err != nil || len(body) > limit || json.Unmarshal(body, &got) != nil || got.Command != "id" {
			t.Fatalf("%s gave %v and %s", action, err, body)
		}
		return got
	}
	var page Page
	var summary Summary
	for i := range 100 {
		page.Entries = append(page.Entries, Entry{Place: Place{Millis: int64(1 + i)}})
		summary.Edges = append(summary.Edges, Edge{Hop: Hop{To: strconv.Itoa(i)}})
	}
	if got := sent(ListFlows, Answer{Page: page}).Page; len(got.Entries) == 0 || got.Next != page.Entries[len(got.Entries)-1].Place {
		t.Errorf("a page of %d entries goes on after %v", len(got.Entries), got.Next)
	}
	if got := sent(Summarize, Answer{Summary: &summary}).Summary; len(got.Edges) == 0 || !got.Partial {
		t.Errorf("the summary is %+v", got)
	}
	// A key that is left out would pass for a free one.
	if got := sent(ReadKeys, Answer{Page: page}); len(got.Page.Entries) > 0 || !strings.Contains(got.Error, "max_size") {
		t.Errorf("the keys are %+v", got)
	}
}
