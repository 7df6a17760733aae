package monitor

import (
	"bytes"
	"encoding/json"
	"fmt"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/matsgen/matsgen/runtime/admin"
	"github.com/matsgen/matsgen/runtime/mats"
)

func TestLargeOverviewKeepsEveryKindOfTrouble(t *testing.T) {
	queues := []admin.Queue{
		{Name: "~orphan", Kind: admin.QueueOrphan, Ready: 2},
		{Kind: admin.QueueOrdinary, Endpoint: "Z.busy", Stage: "Z.busy", Ready: 9, Consumers: 1, OutRate: 1},
		{Kind: admin.QueueOrdinary, Endpoint: "Z.stuck", Stage: "Z.stuck", Ready: 9, Consumers: 1},
	}
	for i := range 1000 {
		id := fmt.Sprintf("S%02d.e%03d", i/20, i)
		queues = append(queues, admin.Queue{Kind: admin.QueueOrdinary, Endpoint: id, Stage: id, Consumers: 1})
		if i >= 990 {
			queues = append(queues, admin.Queue{Kind: admin.QueueDead, Endpoint: id, Ready: i})
		}
	}
	replica := mats.Description{App: "bank", Replica: "r1", Trouble: "the database is away"}
	for _, q := range queues {
		if q.Stage != "" {
			replica.Stages = append(replica.Stages, mats.StageDescription{ID: q.Stage, Endpoint: q.Endpoint, Runs: &mats.Runs{}})
		}
	}
	now := time.Now()
	survey := admin.Survey{Overview: admin.Overview{Queues: queues, At: now}, Replicas: []mats.Description{replica}, ReplicasAt: now}
	if filtered := newOverview(newSystem(survey, survey.Alerts(now)), "e990"); filtered.Alerts[2].Subject != "S49.e990" {
		t.Errorf("what matches a filter is not first of its kind: %+v", filtered.Alerts)
	}
	p := newOverview(newSystem(survey, survey.Alerts(now)), "")
	var got []string
	for _, alert := range p.Alerts {
		got = append(got, alert.Label()+" "+alert.Subject)
	}
	want := []string{"Orphaned retries ~orphan", "Unhealthy bank on r1"}
	for i := range maxAlerts {
		want = append(want, fmt.Sprint("Dead letters S49.e", 999-i))
	}
	if diff := cmp.Diff(append(want, "Dead letters ", "Not moving Z.stuck"), got); diff != "" {
		t.Errorf("alerts (-want +got):\n%s", diff)
	}
	if first := p.Services.Items[0].Endpoints.Items[0].ID; first != "S49.e990" || p.Folded != 991 || p.Total.Count != 1002 {
		t.Errorf("%s is first, and %d of %d endpoints are folded", first, p.Folded, p.Total.Count)
	}
}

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
			admin.Message{Flow: web, Path: path("A.a", "B.b", "A.a:Look", "A.a:Wait"), Stack: []admin.Frame{{To: "web"}, {To: "A.a:Pay"}}},
			"web request A.a; A.a request B.b; B.b OnLook A.a; A.a OnWait A.a; A.a request ✕ C.c; C.c OnPay A.a; A.a reply web"},
		"minimal trace": {admin.Letter{Stage: "C.c"}, admin.Message{Flow: web, From: "A.a:Look"}, "A.a request ✕ C.c"},
		"event":         {admin.Letter{Stage: "Mail.send"}, admin.Message{From: "web", To: "A.done", Event: true}, "web event ✕ Mail.send"},
		"report":        {admin.Letter{Stage: "A.a", Obstacle: admin.ObstacleReport}, admin.Message{Flow: web, Path: path("A.a")}, "web request ✕ A.a"},
	} {
		d := newLetterPage(admin.Box{}, &admin.Detail{Letter: c.letter, Message: &c.message}).Contents.Sequence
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

func TestDOTHoldsOnlyTheShape(t *testing.T) {
	const hostile = `"];x[label=<<script>>`
	edges := []admin.Edge{{From: hostile, To: "Secret.a"}, {From: "Secret.a", Topic: hostile, To: "Secret.b", Succeeded: 1}}
	before := draw(newView(admin.Graph{Edges: edges}, ""))
	if leak := regexp.MustCompile(`Secret|script|<`).FindString(before.DOT); leak != "" {
		t.Errorf("%q is in\n%s", leak, before.DOT)
	}
	edges[0].Succeeded, edges[0].Failed, edges[0].Retried, edges[0].DeadLettered, edges[0].Rate = 1_234_000, 40, 12, 2, 3.5
	after := draw(newView(admin.Graph{Edges: edges}, ""))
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
	if v := newView(admin.Graph{Edges: edges}, ""); !v.Folded || len(v.Hops.Items) != 10 || v.Hops.Items[9].Runs != 9901 {
		t.Errorf("the whole is %+v", v)
	}
	if v := newView(admin.Graph{Edges: edges}, "s9"); v.Folded || v.Hops.Omitted != 100-maxHops || v.Hops.Items[maxHops-1].To.Name != "S9.e999" {
		t.Errorf("the service, which must keep its one bad hop, is %+v", v)
	}
	if v := newView(admin.Graph{Edges: edges}, "S0.e7"); len(v.Hops.Items) != 1 {
		t.Errorf("the endpoint is %+v", v)
	}
}

func FuzzExcerpt(f *testing.F) {
	for _, seed := range []string{`{"a":[1,{},[],{"b":"x\\"}],"c,":"\"]{ ,:"}`, `[ 1 , [ ] ]`, `"a"`, `]]}`, strings.Repeat("[", 5000) + strings.Repeat("]", 5000)} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, value []byte) {
		const limit = 1000
		got := excerptOf(value, limit)
		if len(got.Text) > 8*limit {
			t.Fatalf("the excerpt has %d bytes", len(got.Text))
		}
		var want bytes.Buffer
		if !got.Cut && json.Indent(&want, bytes.TrimSpace(value), "", "  ") == nil && got.Text != visible(want.String()) {
			t.Errorf("got\n%s\nwant\n%s", got.Text, &want)
		}
	})
}
