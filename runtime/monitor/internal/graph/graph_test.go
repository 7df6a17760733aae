package graph

import (
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/matsgen/matsgen/runtime/admin"
)

func TestDOTHoldsOnlyTheShape(t *testing.T) {
	const hostile = `"];x[label=<<script>>`
	edges := []admin.Edge{{From: hostile, To: "Secret.a"}, {From: "Secret.a", Topic: hostile, To: "Secret.b", Succeeded: 1}}
	before := Draw(NewView(admin.Graph{Edges: edges}, ""))
	if leak := regexp.MustCompile(`Secret|script|<`).FindString(before.DOT); leak != "" {
		t.Errorf("%q is in\n%s", leak, before.DOT)
	}
	edges[0].Succeeded, edges[0].Failed, edges[0].Retried, edges[0].DeadLettered, edges[0].Rate = 1_234_000, 40, 12, 2, 3.5
	after := Draw(NewView(admin.Graph{Edges: edges}, ""))
	if after.DOT != before.DOT {
		t.Errorf("new counts changed the DOT:\n%s", cmp.Diff(before.DOT, after.DOT))
	}
	if marks := fmt.Sprint(after.Marks); !strings.Contains(marks, "12 retried · 2 dead \u00a01.23M · 3.5/s · 40 failed") {
		t.Errorf("the marks are %s", marks)
	}
}

func TestLargeTrafficIsFoldedAndCanBeFocused(t *testing.T) {
	var edges []admin.Edge
	for i := range 1000 {
		edges = append(edges, admin.Edge{From: "web", To: fmt.Sprintf("S%d.e%d", i/100, i), Succeeded: 100})
	}
	edges[999].Succeeded, edges[999].DeadLettered = 0, 1
	if v := NewView(admin.Graph{Edges: edges}, ""); !v.Folded || len(v.Hops.Items) != 10 || v.Hops.Items[9].Runs != 9901 {
		t.Errorf("the whole is %+v", v)
	}
	if v := NewView(admin.Graph{Edges: edges}, "s9"); v.Folded || v.Hops.Omitted != 100-maxHops || v.Hops.Items[maxHops-1].To.Name != "S9.e999" {
		t.Errorf("the service, which must keep its one bad hop, is %+v", v)
	}
	if v := NewView(admin.Graph{Edges: edges}, "S0.e7"); len(v.Hops.Items) != 1 {
		t.Errorf("the endpoint is %+v", v)
	}
}
