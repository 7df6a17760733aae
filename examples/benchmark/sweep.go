package main

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"
)

// ladders holds the values that a sweep may give each knob. The largest pools
// and forwarders together stay within the server's 300 connections.
var ladders = map[knob][]int{
	inFlight:   {4, 8, 16, 32, 64, 128, 256, 512, 1024, 2048},
	batchSize:  {8, 16, 32, 64, 128},
	handlers:   {1, 2, 4, 8, 16, 32, 64, 128},
	prefetch:   {1, 4, 16, 32, 64, 256, 1024},
	pool:       {2, 4, 8, 16, 32, 48},
	forwarders: {1, 2, 4, 8, 16},
	pollMillis: {1, 5, 20, 50, 100},
	offsets:    {0, 1},
	pull:       {0, 1},
}

const (
	sweepBudget = 320 * time.Second
	// A smaller gain is more likely noise than a better setting.
	minGain = 1.03
)

// sweep tunes the peers and baselines, or else the variants that were named.
func sweep(ctx context.Context, l *lab, chosen []variant) error {
	chosen = slices.DeleteFunc(slices.Clone(chosen), func(v variant) bool { return v.role == ours && l.only == "" })
	knobs := 0
	for _, v := range chosen {
		knobs += len(l.tuned()[v.name])
	}
	end := time.Now().Add(sweepBudget)
	var report string
	for _, v := range chosen {
		// Each gets time by its number of knobs, and what it leaves goes to the rest.
		own := len(l.tuned()[v.name])
		deadline := time.Now().Add(time.Until(end) * time.Duration(own) / time.Duration(knobs))
		knobs -= own
		best, rate, err := climb(l.tuned()[v.name], deadline, func(s settings) (float64, error) {
			r, err := l.run(ctx, job{Variant: v.name, Settings: s})
			fmt.Printf("%-13s %6.0f flows/s  %v\n", v.name, r.Loaded.Flows, s)
			return r.Loaded.Flows, err
		})
		if err != nil {
			return err
		}
		report += fmt.Sprintf("\t%q: %v, // %.0f flows/s", v.name, best, rate)
		if time.Now().After(deadline) {
			report += "; out of time, so sweep it alone"
		}
		report += "\n"
	}
	fmt.Print("\nThe best, for the table in variants.go:\n", report)
	return nil
}

// climb turns one knob at a time for as long as that helps, until no knob does
// or the deadline passes.
func climb(best settings, deadline time.Time, try func(settings) (float64, error)) (settings, float64, error) {
	top, err := try(best)
	if err != nil {
		return nil, 0, err
	}
	tried := map[string]bool{best.String(): true}
	for moved := true; moved; {
		moved = false
		for _, k := range best.knobs() {
			for _, up := range []bool{true, false} {
				for time.Now().Before(deadline) {
					next := best.turned(k, up)
					if tried[next.String()] {
						break
					}
					tried[next.String()] = true
					rate, err := try(next)
					if err != nil {
						return nil, 0, err
					}
					if rate < top*minGain {
						break
					}
					best, top, moved = next, rate, true
				}
			}
		}
	}
	return best, top, nil
}

// turned returns s with k one rung up or down, or as it is at the ladder's end.
func (s settings) turned(k knob, up bool) settings {
	i, onRung := slices.BinarySearch(ladders[k], s[k])
	if !up {
		i--
	} else if onRung {
		i++
	}
	next := maps.Clone(s)
	if i >= 0 && i < len(ladders[k]) {
		next[k] = ladders[k][i]
	}
	return next
}
