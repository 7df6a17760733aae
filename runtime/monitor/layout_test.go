package monitor

import (
	"encoding/json"
	"fmt"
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

func TestLetterPageHasCallersInnermostFirst(t *testing.T) {
	c := letterPage{Detail: &admin.Detail{Message: &admin.Message{Stack: []admin.Frame{{To: "web"}, {To: "A.a:Pay"}}}}}
	if caller, reply := c.Callers().Items[0].To, c.Sequence().Arrows[1].Stage; caller != "A.a:Pay" || reply != caller {
		t.Errorf("the first caller is %s, and the first reply goes to %s", caller, reply)
	}
}

func TestLetterPageShowsEveryPartWithinBounds(t *testing.T) {
	m := &admin.Message{
		To: "A.done", Event: true, Data: []byte(`"input"`), State: []byte(`"state"`), Undos: make([]string, maxEntries+2),
		Stack:       []admin.Frame{{To: "A.a:Pay", State: []byte(`"waiting"`), Undos: []string{"Stock.release"}}},
		Path:        []admin.Step{{Stage: "A.a", SentAt: time.Now(), Data: []byte(`"earlier"`)}},
		Properties:  map[string]json.RawMessage{"tenant": []byte("7")},
		Attachments: append([]admin.Attachment{{Name: "scan", Blob: "key"}}, make([]admin.Attachment, maxEntries+2)...),
	}
	d := &admin.Detail{Letter: admin.Letter{Error: "panic\ngoroutine 1"}, Headers: map[string]string{"mats-app": "shop"}, Message: m}
	var page strings.Builder
	if err := templates().ExecuteTemplate(&page, "letter", letterPage{Detail: d}); err != nil {
		t.Fatal(err)
	}
	for _, want := range []string{
		">panic<", ">goroutine 1<", "<dt>Topic", "&#34;input", "&#34;state", "&#34;waiting", "&#34;earlier",
		"Stock.release", "tenant", "scan", "mats-app", "2 more are", "3 more are",
	} {
		if !strings.Contains(page.String(), want) {
			t.Errorf("the page lacks %q", want)
		}
	}
}
