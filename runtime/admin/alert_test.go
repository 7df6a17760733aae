package admin

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/matsgen/matsgen/runtime/mats"
)

func TestAlerts(t *testing.T) {
	const second = time.Second
	now := time.Unix(1e9, 0)
	queue := func(name string, ready, unacked, consumers int) Queue {
		q := classify(name)
		q.Ready, q.Unacked, q.Consumers = ready, unacked, consumers
		return q
	}
	withoutUsage := func(q Queue) Queue { q.UsageUnknown, q.RatesUnknown = true, true; return q }
	withoutDepth := func(q Queue) Queue { q.DepthUnknown = true; return withoutUsage(q) }
	// host has two workers for A.b.
	host := func(busy int, runs *mats.Runs) mats.Description {
		stage := mats.StageDescription{ID: "A.b", Endpoint: "A.b", Concurrency: 2, Batch: 1, Busy: busy, Runs: runs}
		return mats.Description{App: "app", Replica: "r", Stages: []mats.StageDescription{stage}}
	}
	ran := func(runs mats.Runs) mats.Description { return host(0, &runs) }
	idle, released, paused := ran(mats.Runs{}), host(2, nil), ran(mats.Runs{})
	paused.Stages[0].Paused = true
	troubled := func(trouble string) mats.Description { d := idle; d.Trouble = trouble; return d }
	retrying := func(r mats.Retries) mats.Description { d := idle; d.Retries = &r; return d }
	retries := func(database string, n int) mats.Description {
		return retrying(mats.Retries{Database: database, ByStage: map[string]int{"A.b": n}})
	}
	type (
		queues   = []Queue
		replicas = []mats.Description
	)
	empty := queues{queue("A.b", 0, 0, 1), queue("A.b~dead", 0, 0, 0)}

	for name, c := range map[string]struct {
		queues   queues
		replicas replicas
		adjust   func(*Survey)
		// want has "!" after a severe kind, and then the subject and the messages.
		want string
	}{
		"idle":                       {queues: empty, replicas: replicas{idle}},
		"standing by":                {queues: empty, replicas: replicas{idle, idle}},
		"busy with a backlog":        {queues: queues{queue("A.b", 900, 30, 1)}, replicas: replicas{host(2, &mats.Runs{Succeeded: 500, Retried: 20})}},
		"rate limit is used up":      {queues: queues{queue("A.b", 900, 0, 0)}, replicas: replicas{ran(mats.Runs{RateLimited: true})}},
		"workers wait for permits":   {queues: queues{queue("A.b", 900, 2, 1)}, replicas: replicas{host(2, &mats.Runs{Longest: 25 * second, RateLimited: true})}},
		"slow, without a consumer":   {queues: queues{queue("A.b", 98, 2, 0)}, replicas: replicas{host(2, &mats.Runs{Longest: 8 * second})}},
		"as slow as usual":           {queues: queues{queue("A.b", 98, 2, 0)}, replicas: replicas{host(2, &mats.Runs{Longest: 70 * second, Usual: time.Minute})}},
		"cancelled consumers linger": {queues: queues{queue("A.b", 0, 2, 3)}, replicas: replicas{host(2, &mats.Runs{})}},
		"busy with another queue":    {queues: queues{queue("A.b", 5, 0, 0), queue("A.b~express", 0, 2, 1)}, replicas: replicas{host(2, &mats.Runs{})}},
		"the broker's figures lag":   {queues: queues{queue("A.b", 9, 0, 0)}, replicas: replicas{ran(mats.Runs{Succeeded: 9})}},
		"a removed stage is empty":   {queues: append(empty, queue("A.b:Old", 0, 0, 0)), replicas: replicas{idle}},
		"only muted letters remain":  {queues: queues{queue("A.b~muted", 3, 0, 0)}},
		"no statistics":              {queues: queues{withoutUsage(queue("A.b", 0, 0, 0)), withoutDepth(queue("app~replies.1", 0, 0, 0))}, replicas: replicas{idle}},

		"hung with no backlog":     {queues: queues{queue("A.b", 0, 1, 1)}, replicas: replicas{host(1, &mats.Runs{Longest: time.Hour})}, want: "hung A.b 1"},
		"hung briefly":             {queues: queues{queue("A.b", 0, 100, 1)}, replicas: replicas{host(2, &mats.Runs{Longest: 11 * second})}, want: "hung A.b 100"},
		"hung with all prefetched": {queues: queues{queue("A.b", 0, 100, 1)}, replicas: replicas{host(2, &mats.Runs{Longest: 31 * second})}, want: "hung! A.b 100"},
		"hung without a consumer":  {queues: queues{queue("A.b", 98, 2, 0)}, replicas: replicas{host(2, &mats.Runs{Longest: 31 * second})}, want: "hung! A.b 100"},
		"one worker hung":          {queues: queues{queue("A.b", 9, 2, 1)}, replicas: replicas{host(2, &mats.Runs{Longest: time.Hour, Succeeded: 50})}, want: "hung A.b 11"},
		"nobody takes them":        {queues: queues{queue("A.b", 4, 0, 1)}, replicas: replicas{idle}, want: "not moving A.b 4"},

		"fails every run":    {queues: empty, replicas: replicas{ran(mats.Runs{Retried: 180})}, want: "failing! A.b 180"},
		"fails most runs":    {queues: empty, replicas: replicas{ran(mats.Runs{Retried: 4, DeadLettered: 2, Succeeded: 5})}, want: "failing! A.b 6"},
		"fails its only run": {queues: empty, replicas: replicas{ran(mats.Runs{Retried: 1})}, want: "failing A.b 1"},
		"fails on one":       {queues: empty, replicas: replicas{ran(mats.Runs{Succeeded: 900}), ran(mats.Runs{Retried: 30})}, want: "failing! A.b 30"},
		"has recovered":      {queues: empty, replicas: replicas{ran(mats.Runs{Retried: 2, Succeeded: 1})}},
		"declines most":      {queues: empty, replicas: replicas{ran(mats.Runs{Failed: 60, Succeeded: 40})}},
		"declines all":       {queues: empty, replicas: replicas{ran(mats.Runs{Failed: 60})}, want: "failing A.b 60"},

		"retries in one database":  {queues: empty, replicas: replicas{retries("x", 7), retries("x", 6)}, want: "retrying A.b 7"},
		"retries in two databases": {queues: empty, replicas: replicas{retries("x", 7), retries("y", 6)}, want: "retrying A.b 13"},
		"retries in delay queues":  {queues: queues{queue("~delay.1000ms", 2, 0, 0), queue("~delay.2000ms", 3, 0, 0)}, want: "retrying ~delay 5"},
		"retries not counted":      {queues: empty, replicas: replicas{retrying(mats.Retries{Error: "slow"})}, want: "unknown app 0"},

		"stopped":                 {queues: queues{queue("A.b", 0, 0, 0), queue("A.b:C", 0, 0, 0)}, want: "not running! A.b 0 unhosted"},
		"stopped, no statistics":  {queues: queues{withoutUsage(queue("A.b", 0, 0, 0))}, want: "not running! A.b 0 unhosted"},
		"stopped with a backlog":  {queues: queues{queue("A.b", 0, 0, 0), queue("A.b:C", 3, 0, 0)}, want: "no consumer! A.b:C 3 unhosted"},
		"a removed stage is not":  {queues: append(empty, queue("A.b:Old", 3, 0, 0)), replicas: replicas{idle}, want: "no consumer! A.b:Old 3"},
		"frozen":                  {queues: empty, want: "not answering! A.b 0"},
		"frozen while busy":       {queues: queues{queue("A.b", 5, 2, 0)}, want: "not answering! A.b 7"},
		"one of two is frozen":    {queues: queues{queue("A.b", 0, 0, 2)}, replicas: replicas{idle}, want: "not answering! A.b 0"},
		"starting with a backlog": {queues: queues{queue("A.b", 5, 0, 0)}, replicas: replicas{troubled(mats.ErrNotRunning.Error())}, want: "not ready app on r 0"},
		"unhealthy":               {queues: empty, replicas: replicas{troubled("no database")}, want: "unhealthy! app on r 0"},
		"paused":                  {queues: queues{queue("A.b", 5, 0, 0)}, replicas: replicas{paused}, want: "paused A.b 5"},
		"released":                {queues: empty, replicas: replicas{released, released}, want: "unknown app 0"},
		"released and hung":       {queues: queues{queue("A.b", 0, 100, 1)}, replicas: replicas{released}, want: "not moving A.b 100, unknown app 0"},

		"letters, largest first": {
			queues: queues{queue("A.b~dead", 1, 0, 0), queue("C.d~dead", 1, 1, 0), queue("~orphan", 1, 0, 0)},
			want:   "orphaned retries! ~orphan 1, dead letters! C.d 2, dead letters! A.b 1",
		},
		"a count is missing": {queues: queues{withoutDepth(queue("A.b~dead", 0, 0, 0))}, want: "unknown  0"},
		"no listing":         {replicas: replicas{idle}, adjust: func(s *Survey) { s.At = time.Time{} }, want: "unknown  0"},
		"old listing":        {queues: empty, replicas: replicas{idle}, adjust: func(s *Survey) { s.At = now.Add(-time.Minute) }, want: "unknown  0"},
		"old answers":        {queues: empty, replicas: replicas{idle}, adjust: func(s *Survey) { s.ReplicasAt = now.Add(-time.Minute) }, want: "unknown  0"},
		"replicas not asked": {
			queues: queues{queue("A.b", 3, 0, 0), queue("C.d", 0, 0, 0), queue("E.f", 0, 0, 1), withoutUsage(queue("G.h", 3, 0, 0))},
			adjust: func(s *Survey) { s.ReplicasAt = time.Time{} }, want: "no consumer! A.b 3, unknown  0",
		},
	} {
		survey := Survey{Overview: Overview{Queues: c.queues, At: now}, Replicas: c.replicas, ReplicasAt: now}
		if c.adjust != nil {
			c.adjust(&survey)
		}
		var got []string
		for _, a := range survey.Alerts(now) {
			got = append(got, fmt.Sprintf("%s%s %s %d%s", a.Kind, map[bool]string{true: "!"}[a.Severe], a.Subject, a.Messages, map[bool]string{true: " unhosted"}[a.Unhosted]))
		}
		if strings.Join(got, ", ") != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}
