package admin

import (
	"fmt"
	"slices"
	"testing"

	"github.com/matsgen/matsgen/runtime/driver"
	"github.com/matsgen/matsgen/runtime/mats"
)

func TestSurveyJoinsQueuesAndReplicas(t *testing.T) {
	queues := classifyAll([]driver.QueueStats{
		{Name: "A.b", Ready: 1, Consumers: 1}, {Name: "A.b~express", Unacked: 2, Consumers: 1}, {Name: "A.b:Old", Ready: 4},
		{Name: "A.b~dead", Ready: 5}, {Name: "A.b~muted", Ready: 6}, {Name: "A.a~dead", DepthUnknown: true}, {Name: "~orphan", Ready: 7},
	})
	replica := mats.Description{Stages: []mats.StageDescription{{ID: "A.b:Pay", Endpoint: "A.b"}, {ID: "A.b", Endpoint: "A.b"}}}
	var got []string
	for _, e := range (Survey{Overview: Overview{Queues: queues}, Replicas: []mats.Description{replica}}).Endpoints() {
		got = append(got, fmt.Sprintf("%s: %d dead, %d muted, uncounted %t", e.ID, e.Dead, e.Muted, e.Uncounted))
		for _, s := range e.Stages {
			got = append(got, fmt.Sprintf("%q: depth %d, consumers %d, hosts %d", s.Name, s.Total.Depth(), s.Total.Consumers, len(s.Hosts)))
		}
	}
	want := []string{
		"A.a: 0 dead, 0 muted, uncounted true", `"": depth 0, consumers 0, hosts 0`,
		"A.b: 5 dead, 6 muted, uncounted false", `"": depth 3, consumers 1, hosts 1`,
		`"Pay": depth 0, consumers 0, hosts 1`, `"Old": depth 4, consumers 0, hosts 0`,
	}
	if !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}
