package sequence

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/matsgen/matsgen/runtime/admin"
)

func TestSequenceFollowsTheFlow(t *testing.T) {
	path := func(stages ...string) (steps []admin.Step) {
		for _, stage := range stages {
			steps = append(steps, admin.Step{Stage: stage})
		}
		return steps
	}
	web := admin.Flow{App: "web"}
	for name, c := range map[string]struct {
		letter  admin.Letter
		message admin.Message
		want    string
	}{
		"call": {admin.Letter{Stage: "C.c"},
			admin.Message{Flow: web, Path: path("A.a", "B.b", "A.a:Look", "A.a:Wait"), Stack: []admin.Frame{{To: "A.a:Pay"}, {To: "web"}}},
			"web request A.a; A.a request B.b; B.b OnLook A.a; A.a OnWait A.a; A.a request ✕ C.c; C.c OnPay A.a; A.a reply web"},
		"minimal trace": {admin.Letter{Stage: "C.c"}, admin.Message{Flow: web, From: "A.a:Look"}, "A.a request ✕ C.c"},
		"event":         {admin.Letter{Stage: "Mail.send"}, admin.Message{From: "web", To: "A.done", Event: true}, "web event ✕ Mail.send"},
		"report":        {admin.Letter{Stage: "A.a", Obstacle: admin.ObstacleReport}, admin.Message{Flow: web, Path: path("A.a")}, "web request ✕ A.a"},
	} {
		d := Of(&admin.Detail{Letter: c.letter, Message: &c.message}, c.message.Stack)
		lanes := map[int]string{}
		for _, l := range d.Lanes {
			lanes[l.X] = l.Name
		}
		var got []string
		for _, a := range d.Arrows {
			got = append(got, lanes[a.From]+" "+a.Label+" "+lanes[a.To])
		}
		if diff := cmp.Diff(c.want, strings.Join(got, "; ")); diff != "" {
			t.Errorf("%s (-want +got):\n%s", name, diff)
		}
	}
}
