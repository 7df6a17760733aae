package mats_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/matsgen/matsgen/runtime/codegen"
	"github.com/matsgen/matsgen/runtime/mats"
)

// A plan tells the endpoint T.tree what to do: its moves in order, then its end.
type plan struct {
	Name  string
	Moves []move
	// End is "reply", "fail" (commit), "throw" (roll back) or "goto".
	End  string
	Tail *plan
	// Flaky makes the first attempt at each of its stages return an error.
	Flaky bool
}

// A move is a call or a gather, with any of the modifiers.
type move struct {
	Gather, Catch, Undo, Timeout bool
	Plans                        []plan
}

func (m move) stage() string { return fmt.Sprintf("M%t%t%t%t", m.Gather, m.Catch, m.Undo, m.Timeout) }

func randomPlan(r *rand.Rand, name string, depth int) plan {
	coin := func() bool { return r.IntN(2) == 0 }
	p := plan{Name: name, End: "reply", Flaky: r.IntN(10) == 0}
	for i := range min(depth, r.IntN(4)) {
		m, width := move{Gather: coin(), Catch: coin(), Undo: coin(), Timeout: coin()}, 1
		if m.Gather {
			width = r.IntN(4)
		}
		for j := range width {
			m.Plans = append(m.Plans, randomPlan(r, fmt.Sprintf("%s.%d%d", name, i, j), depth-1))
		}
		p.Moves = append(p.Moves, m)
	}
	switch n := r.IntN(10); {
	case n < 2:
		p.End = []string{"fail", "throw"}[n]
	case n == 2 && depth > 0:
		p.End, p.Tail = "goto", new(randomPlan(r, name+".t", depth-1))
	}
	return p
}

// evaluate is the meaning of a plan, as plain recursion. It adds to effects what
// the plan leaves in the database.
func evaluate(p plan, effects *[]string) (result string, failure *mats.Failure) {
	var undos []string
	defer func() {
		if failure != nil {
			*effects = append(*effects, undos...)
		}
	}()
	result = p.Name
	for _, m := range p.Moves {
		var first *mats.Failure
		for _, child := range m.Plans {
			reply, failed := evaluate(child, effects)
			if failed == nil && m.Undo {
				undos = append(undos, "undo "+nameOf(reply))
			}
			if first == nil {
				first = failed
			}
			result += describe(reply, failed)
		}
		if first != nil && !m.Catch {
			return "", first
		}
	}
	if p.End != "throw" {
		*effects = append(*effects, "end "+p.Name)
	}
	switch p.End {
	case "reply":
		return result, nil
	case "goto":
		return evaluate(*p.Tail, effects)
	}
	return "", &mats.Failure{Code: p.Name}
}

func nameOf(reply string) string {
	name, _, _ := strings.Cut(reply, "(")
	return name
}

func describe(reply string, failure *mats.Failure) string {
	if failure != nil {
		return "(!" + failure.Code + ")"
	}
	return "(" + reply + ")"
}

type (
	treeState struct {
		Plan   plan
		Result string
	}
	treeFlow struct {
		*mats.Stage
		State treeState
	}
)

// advance records answers, and makes the plan's next move.
func (f *treeFlow) advance(ctx context.Context, answers ...mats.Result[string]) (mats.Outcome, error) {
	p := &f.State.Plan
	if p.Flaky && f.Info().Attempt == 1 {
		return mats.Outcome{}, errors.Join(note(ctx, f.Tx(), "flaky "+p.Name), errors.New("flaky"))
	}
	for _, answer := range answers {
		f.State.Result += describe(answer.Value, answer.Failure)
	}
	if len(p.Moves) > 0 {
		m := p.Moves[0]
		if p.Moves = p.Moves[1:]; m.Gather {
			return codegen.GatherOutcome(f.Stage, m.stage(), "T.tree", m.Plans)
		}
		return codegen.CallOutcome(f.Stage, m.stage(), "T.tree", m.Plans[0])
	}
	if err := note(ctx, f.Tx(), "end "+p.Name); err != nil {
		return mats.Outcome{}, err
	}
	switch p.End {
	case "reply":
		return codegen.ReplyOutcome(f.Stage, f.State.Result)
	case "goto":
		return codegen.GotoOutcome(f.Stage, "T.tree", *p.Tail)
	case "fail":
		return codegen.FailOutcome(f.Stage, &mats.Failure{Code: p.Name})
	}
	return mats.Outcome{}, &mats.Failure{Code: p.Name}
}

func treeStep(m move) (s codegen.Step[noStages, treeFlow]) {
	type result = mats.Result[string]
	switch {
	case m.Gather && m.Catch:
		s = codegen.GatherResultsStep(m.stage(), func(_ noStages, ctx context.Context, f *treeFlow, results []result) (mats.Outcome, error) {
			return f.advance(ctx, results...)
		})
	case m.Gather:
		s = codegen.GatherStep(m.stage(), func(_ noStages, ctx context.Context, f *treeFlow, replies []string) (mats.Outcome, error) {
			var results []result
			for _, reply := range replies {
				results = append(results, result{Value: reply})
			}
			return f.advance(ctx, results...)
		})
	default:
		s = codegen.NextStep(m.stage(), func(_ noStages, ctx context.Context, f *treeFlow, reply string) (mats.Outcome, error) {
			return f.advance(ctx, result{Value: reply})
		})
		if m.Catch {
			s = s.Catch(func(_ noStages, ctx context.Context, f *treeFlow, failure *mats.Failure) (mats.Outcome, error) {
				return f.advance(ctx, result{Failure: failure})
			})
		}
	}
	if m.Undo {
		s = s.Undo("T.undo")
	}
	if m.Timeout {
		s = s.Timeout(time.Hour)
	}
	return s
}

func TestRandomCallTreesAgreeWithPlainRecursion(t *testing.T) {
	onEachStore(t, func(f *fabric) {
		steps := []codegen.Step[noStages, treeFlow]{codegen.StartStep(func(_ noStages, ctx context.Context, f *treeFlow, p plan) (mats.Outcome, error) {
			f.State = treeState{Plan: p, Result: f.State.Result + p.Name} // shows any state that leaks in
			return f.advance(ctx)
		})}
		for bits := range 16 {
			steps = append(steps, treeStep(move{Gather: bits&1 > 0, Catch: bits&2 > 0, Undo: bits&4 > 0, Timeout: bits&8 > 0}))
		}
		var replicas errgroup.Group
		var tree mats.Endpoint[plan, string]
		for _, batch := range []int{1, 8} {
			node := f.node()
			codegen.HostStages(node, "T.tree", noStages{}, []mats.HostOption{quickRetry, mats.Batch(batch)}, steps...)
			hostTerminator(node, "T.undo", func(ctx context.Context, s *mats.Stage, reply string) error {
				return note(ctx, s.Tx(), "undo "+nameOf(reply))
			})
			tree = codegen.NewEndpoint[plan, string](node, "T.tree")
			replicas.Go(func() error { return node.Start(f.ctx) })
		}
		f.check(replicas.Wait())

		var effects []string
		var calls errgroup.Group
		for seed := range uint64(60) {
			p := randomPlan(rand.New(rand.NewPCG(seed, 0)), fmt.Sprint("p", seed), 3)
			want := describe(evaluate(p, &effects))
			calls.Go(func() error {
				reply, err := tree.Call(f.ctx, p)
				failure, failed := errors.AsType[*mats.Failure](err)
				if got := describe(reply, failure); got != want && (err == nil || failed) {
					return fmt.Errorf("seed %d gave %s, want %s", seed, got, want)
				} else if !failed {
					return err
				}
				return nil
			})
		}
		f.check(calls.Wait())
		// Undos are awaited, so there is nothing more to wait for.
		if slices.Sort(effects); !slices.Equal(f.notes(), effects) {
			f.Errorf("the effects are\n%q, want\n%q", f.notes(), effects)
		}
		if !slices.ContainsFunc(effects, func(effect string) bool { return strings.HasPrefix(effect, "undo") }) {
			f.Error("no plan undid anything")
		}
		f.wantNothingLeft()
	})
}
