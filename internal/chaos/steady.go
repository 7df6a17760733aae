package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"time"
)

// A gauge is something that must not grow under steady load.
type gauge struct {
	name  string
	slack float64 // growth that is only noise
}

var (
	heapGauge      = gauge{"heap MiB", 1}
	rssGauge       = gauge{"RSS MiB", 4}
	goroutineGauge = gauge{"goroutines", 20}
)

const (
	samplesPerQuarter = 15
	allowedGrowth     = 1.2
)

type series struct {
	gauge
	owner string
}

// samples holds each series in order of time.
type samples map[series][]float64

// watchGrowth samples the replicas and outboxes for the duration.
func (w *world) watchGrowth(ctx context.Context, o options) error {
	const n = 4 * samplesPerQuarter
	all := samples{}
	for i := range time.Duration(n) {
		if err := sleep(ctx, time.Until(w.began.Add(o.duration*(i+1)/n))); err != nil {
			return err
		}
		if err := w.sample(ctx, all, o.window); err != nil {
			return err
		}
	}
	return all.judge(w.out)
}

func (w *world) sample(ctx context.Context, all samples, window int) error {
	outboxGauge := gauge{"outbox rows", float64(window)} // Any part of the window may be in one outbox.
	add := func(g gauge, owner string, value float64) {
		all[series{g, owner}] = append(all[series{g, owner}], value)
	}
	for _, r := range w.replicas {
		s := r.process.status.Load()
		if s.RSS == 0 {
			return errors.New("cannot measure RSS: -steady needs Linux's /proc")
		}
		add(rssGauge, r.name, float64(s.RSS)/(1<<20))
		add(heapGauge, r.name, float64(s.Heap)/(1<<20))
		add(goroutineGauge, r.name, float64(s.Goroutines))
	}
	for service := range w.databases {
		rows, err := w.outbox(ctx, service)
		if err != nil {
			return err
		}
		add(outboxGauge, service, float64(rows))
	}
	return nil
}

// judge prints the median of each quarter of the run, and compares the last
// with the second. The first is for warming up.
func (all samples) judge(out io.Writer) error {
	var grown []error
	fmt.Fprintf(out, "%-23s %7d %7d %7d %7d\n", "median in quarter", 1, 2, 3, 4)
	byName := func(a, b series) int { return strings.Compare(a.name+a.owner, b.name+b.owner) }
	for _, s := range slices.SortedFunc(maps.Keys(all), byName) {
		var medians []float64
		for quarter := range slices.Chunk(all[s], samplesPerQuarter) {
			medians = append(medians, slices.Sorted(slices.Values(quarter))[len(quarter)/2])
		}
		fmt.Fprintf(out, "%-11s %-11s %7.1f %7.1f %7.1f %7.1f\n", s.name, s.owner, medians[0], medians[1], medians[2], medians[3])
		if medians[3] > medians[1]*allowedGrowth+s.slack {
			grown = append(grown, fmt.Errorf("%s of %s grew from %.1f to %.1f", s.name, s.owner, medians[1], medians[3]))
		}
	}
	return errors.Join(grown...)
}
