package main

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"time"
)

// A benchCase measures one thing that the headline leaves out, in a process of
// its own, and returns its figures as one line.
type benchCase struct {
	name string
	run  caseFunc
}

type caseFunc func(context.Context, *env) (string, error)

var cases = []benchCase{
	{"call", callCase},
	{"plain-call", plainCallCase},
	{"plain-events", plainEventsCase(bodySize)},
	{"plain-events-64KB", plainEventsCase(64 << 10)},
	{"send", sendCase},
	{"transact", transactCase},
	{"intx", inTxCase},
	{"pgx", pgxCase("default")},
	{"pgx-typical", pgxCase("typical")},
	{"store-postgres", postgresCase},
	{"store-sqlite", sqliteCase},
	{"store-mysql", mysqlCase},
	{"memory-broker", memoryCase},
	{"body-100B", bodyCase(100, 256)},
	{"body-64KB", bodyCase(64<<10, 32)},
	{"body-4MB", bodyCase(4<<20, 2)},
	{"depth-1", diveCase(1, 200)},
	{"depth-30", diveCase(30, 200)},
	{"loop-100", diveCase(1, 100)},
	{"loop-1000", diveCase(1, 1000)},
	{"db-delay-2ms", delayCase(2 * time.Millisecond)},
	{"hot-rows", hotRowsCase(4, 0)},
	{"hot-row", hotRowsCase(1, 0)},
	{"hot-rows-slow", hotRowsCase(4, 3*time.Millisecond)},
	{"waiting-calls", waitingCallsCase(10_000)},
	{"stages-300", manyStagesCase(300)},
	{"backlog", backlogCase(200_000)},
	{"features", featuresCase},
	{"interactive", interactiveCase(50_000)},
	{"non-persistent", nonPersistentCase},
	{"observed", observedCase("default")},
	{"observed-batch", observedCase("batch")},
	{"timers-1M", pendingTimersCase(1_000_000)},
	{"inbox-5M", fullInboxCase(5_000_000)},
	{"keyed-rate", keyedRateCase(4000)},
	{"keyed-blocked", blockedKeyCase(1000, 10_000)},
	{"keyed-parked", parkedCase(1000, 1_000_000)},
}

func matchCases(pattern string) ([]benchCase, error) {
	match, err := regexp.Compile(pattern)
	if err != nil {
		return nil, err
	}
	chosen := slices.DeleteFunc(slices.Clone(cases), func(c benchCase) bool { return !match.MatchString(c.name) })
	if len(chosen) == 0 {
		return nil, fmt.Errorf("no case matches %q", pattern)
	}
	return chosen, nil
}

// runCases goes on after a failure, so that one does not cost the other figures.
func runCases(ctx context.Context, l *lab, chosen []benchCase) error {
	var failures error
	for _, c := range chosen {
		r, err := l.run(ctx, job{Case: c.name, Solo: true})
		if ctx.Err() != nil {
			return err
		}
		if err != nil {
			r.Text = "failed"
			failures = errors.Join(failures, err)
		}
		fmt.Printf("%-15s %s\n", c.name, r.Text)
	}
	return failures
}

const turns = 12

// takeTurns runs each flow in turn, with n in flight, and words its rate as a share of the first's.
func (e *env) takeTurns(ctx context.Context, rivals []flow, n int) ([]string, error) {
	shares := make([][]float64, len(rivals))
	for turn := range turns {
		rates := make([]float64, len(rivals))
		for i := range rivals {
			i = (i + turn) % len(rivals)
			s, err := e.measure(ctx, rivals[i], n, e.Window)
			if err != nil {
				return nil, err
			}
			rates[i] = s.Flows
		}
		for i, rate := range rates {
			shares[i] = append(shares[i], 100*rate/rates[0])
		}
	}
	words := make([]string, len(rivals))
	for i, share := range shares {
		words[i] = fmt.Sprintf("%.0f%% (%.0f-%.0f)", median(share), slices.Min(share), slices.Max(share))
	}
	return words, nil
}

// report times a flow under load and alone, checks it, and words the figures.
func (e *env) report(ctx context.Context, run flow, n int) (string, error) {
	r, err := e.timeFlow(ctx, run, n)
	cpu := r.Loaded.CPU
	return fmt.Sprintf("%7.1f flows/s with %d in flight; p50 alone %.2f ms; CPU ms a flow: program %.2f, broker %.2f, database %.2f",
		r.Loaded.Flows, n, millis(r.Solo.P50), millis(cpu.Program), millis(cpu.Broker), millis(cpu.Database)), err
}
