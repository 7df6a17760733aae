package control

import (
	"cmp"
	"encoding/json"
	"slices"

	"github.com/matsgen/matsgen/runtime/internal/flow"
)

// encode returns the body of the answer to an action. An answer past the limit is shortened if
// its tool can tell that, and otherwise becomes an error, since silence would pass for a node that is down.
func (a Answer) encode(action Action, limit flow.SizeLimit) ([]byte, error) {
	for {
		body, err := json.Marshal(a)
		if err != nil {
			return nil, err
		}
		tooLarge := limit.Check(len(body), "as JSON")
		switch {
		case tooLarge == nil:
			return body, nil
		case action == ListFlows && len(a.Page.Entries) > 1:
			half := a.Page.Entries[:len(a.Page.Entries)/2]
			a.Page = Page{Entries: half, Next: half[len(half)-1].Place}
		case a.Summary != nil && len(a.Summary.Edges) > 0:
			edges := slices.SortedFunc(slices.Values(a.Summary.Edges), compareHops) // So the next answer has the same ones.
			a.Summary = &Summary{Since: a.Summary.Since, Edges: edges[:len(edges)/2], Partial: true}
		default:
			return json.Marshal(Answer{Command: a.Command, App: a.App, Replica: a.Replica, Error: "the answer cannot be sent: " + tooLarge.Error()})
		}
	}
}

func compareHops(a, b Edge) int {
	return cmp.Or(cmp.Compare(a.To, b.To), cmp.Compare(a.From, b.From), cmp.Compare(a.Topic, b.Topic))
}
