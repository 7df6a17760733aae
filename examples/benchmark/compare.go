package main

import (
	"context"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"text/tabwriter"
)

// A standing is a variant with the result of each round.
type standing struct {
	variant
	rounds []result
}

// A spread is a figure's median and extremes over the rounds.
type spread struct{ median, min, max float64 }

func (s standing) spread(figure func(result) float64) spread {
	values := make([]float64, len(s.rounds))
	for i, r := range s.rounds {
		values[i] = figure(r)
	}
	return spread{median(values), slices.Min(values), slices.Max(values)}
}

func (s standing) rate() spread {
	return s.spread(func(r result) float64 { return r.Loaded.Flows })
}

func (s standing) latency() spread {
	return s.spread(func(r result) float64 { return millis(r.Solo.P50) })
}

// compare interleaves the variants, so that a slow minute hits them all alike.
func compare(ctx context.Context, l *lab, chosen []variant) error {
	standings := make([]standing, len(chosen))
	for round := range l.rounds {
		for i, v := range chosen {
			r, err := l.run(ctx, job{Variant: v.name, Settings: l.tuned()[v.name], Solo: true})
			if err != nil {
				return err
			}
			fmt.Fprintf(os.Stderr, "round %d  %-17s %6.0f flows/s  %5.1f ms alone\n", round+1, v.name, r.Loaded.Flows, millis(r.Solo.P50))
			standings[i] = standing{v, append(standings[i].rounds, r)}
		}
	}
	fmt.Printf("\nMedians (min-max) of %d rounds of %v. CPU is milliseconds a flow, under load.\n", l.rounds, l.window)
	printTable(os.Stdout, standings, l.tuned())
	printRatios(os.Stdout, standings)
	if l.chart == "" {
		return nil
	}
	return os.WriteFile(l.chart, chart(standings, l.about), 0o644)
}

func printTable(out io.Writer, standings []standing, tuned tuning) {
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "variant\teffects\tflows/s\tp50 alone, ms\tCPU: program\tbroker\tdatabase\tsettings")
	for _, s := range standings {
		rate, latency := s.rate(), s.latency()
		fmt.Fprintf(table, "%s\t%s\t%.0f (%.0f-%.0f)\t%.1f (%.1f-%.1f)\t%.2f\t%.2f\t%.2f\t%v\n",
			s.name, s.effects, rate.median, rate.min, rate.max, latency.median, latency.min, latency.max,
			s.spread(func(r result) float64 { return millis(r.Loaded.CPU.Program) }).median,
			s.spread(func(r result) float64 { return millis(r.Loaded.CPU.Broker) }).median,
			s.spread(func(r result) float64 { return millis(r.Loaded.CPU.Database) }).median,
			tuned[s.name])
	}
	table.Flush()
}

// printRatios prints those whose variants were all run.
func printRatios(out io.Writer, standings []standing) {
	rate, latency := map[string]float64{}, map[string]float64{}
	for _, s := range standings {
		rate[s.name], latency[s.name] = s.rate().median, s.latency().median
	}
	rate["best-once"] = max(rate["dbos"], rate["watermill-sql"])
	type ratio struct {
		name      string
		ours, its float64
	}
	for _, line := range [][]ratio{
		{{"no-sql/broker", rate["no-sql"], rate["broker"]}},
		{{"default/watermill-queue", rate["default"], rate["watermill-queue"]}, {"batch/watermill-queue", rate["batch"], rate["watermill-queue"]}},
		{{"typical", rate["typical"], rate["watermill-typical"]}, {"typical-once", rate["typical"], rate["dbos-typical"]}},
		{
			{"default", rate["default"], rate["watermill"]},
			{"once", rate["default"], rate["best-once"]},
			{"local", rate["local"], rate["watermill"]},
			{"batch", rate["batch"], rate["watermill"]},
			{"latency", latency["default"], latency["watermill"]},
			{"local-latency", latency["local"], latency["watermill"]},
		},
	} {
		var known []string
		for _, r := range line {
			if r.ours > 0 && r.its > 0 {
				known = append(known, fmt.Sprintf("%s=%.2f", r.name, r.ours/r.its))
			}
		}
		if known != nil {
			fmt.Fprintln(out, strings.Join(known, " "))
		}
	}
}
