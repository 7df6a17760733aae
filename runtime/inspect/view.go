package inspect

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/matsgen/matsgen/runtime/mats"
)

type view struct {
	mats.Description
	Endpoints   []endpointView
	Initiations []initiationView
	Samples     int
	Since       time.Time
}

type endpointView struct {
	mats.StageDescription // of its first stage
	Stages                []stageView
}

type stageView struct {
	mats.StageDescription
	figures
}

type initiationView struct {
	mats.Initiation
	figures
}

type figures struct {
	Succeeded, Failed, Retried, DeadLettered, Aborted int
	Senders, Receivers                                map[string]int
	// These are nil until something has been timed.
	Queue, Handler, Commit, Publish, Total *percentiles
	LastError                              string
	LastErrorAt                            time.Time
}

type percentiles struct{ P50, P95, P99 time.Duration }

func (s *statistics) view(d mats.Description) view {
	v := view{Description: d, Samples: maxSamples, Since: s.since}
	for _, stage := range d.Stages {
		if last := len(v.Endpoints) - 1; last < 0 || v.Endpoints[last].Endpoint != stage.Endpoint {
			v.Endpoints = append(v.Endpoints, endpointView{StageDescription: stage})
		}
		e := &v.Endpoints[len(v.Endpoints)-1]
		e.Stages = append(e.Stages, stageView{stage, s.snapshot(func() *tally { return s.stages[stage.ID] }).figures()})
	}
	slices.SortFunc(v.Endpoints, func(a, b endpointView) int { return cmp.Compare(a.Endpoint, b.Endpoint) })

	s.mu.Lock()
	initiations := slices.Collect(maps.Keys(s.initiations))
	s.mu.Unlock()
	slices.SortFunc(initiations, func(a, b mats.Initiation) int { return cmp.Or(cmp.Compare(a.To, b.To), cmp.Compare(a.Kind, b.Kind)) })
	for _, i := range initiations {
		v.Initiations = append(v.Initiations, initiationView{i, s.snapshot(func() *tally { return s.initiations[i] }).figures()})
	}
	return v
}

func (t tally) figures() figures {
	return figures{
		Succeeded: t.verdicts[mats.Succeeded], Failed: t.verdicts[mats.Failed], Retried: t.verdicts[mats.Retried],
		DeadLettered: t.verdicts[mats.DeadLettered] + t.reports, Aborted: t.verdicts[mats.Aborted],
		Senders: t.from, Receivers: t.to, LastError: t.lastError, LastErrorAt: t.lastErrorAt,
		Queue:   t.percentiles(func(s sample) time.Duration { return s.queue }),
		Handler: t.percentiles(func(s sample) time.Duration { return s.handler }),
		Commit:  t.percentiles(func(s sample) time.Duration { return s.commit }),
		Publish: t.percentiles(func(s sample) time.Duration { return s.publish }),
		Total:   t.percentiles(func(s sample) time.Duration { return s.total }),
	}
}

func (t tally) percentiles(of func(sample) time.Duration) *percentiles {
	if len(t.samples) == 0 {
		return nil
	}
	times := make([]time.Duration, len(t.samples))
	for i, s := range t.samples {
		times[i] = of(s)
	}
	slices.Sort(times)
	rank := func(percent int) time.Duration { return times[(len(times)*percent+99)/100-1] }
	return &percentiles{rank(50), rank(95), rank(99)}
}
