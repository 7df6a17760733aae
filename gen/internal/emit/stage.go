package emit

import (
	"strconv"
	"time"

	"github.com/dave/jennifer/jen"

	"github.com/matsgen/matsgen/gen/internal/model"
)

// step returns the expression that tells the runtime how to host a stage.
func (f *file) step(flow *model.Flow, stage model.Stage) jen.Code {
	method := func(name string) jen.Code { return jen.Id(flow.InterfaceName()).Dot(name) }
	constructor, _ := f.receiving(stage)
	step := f.codegen(constructor).Call(jen.Lit(stage.Name), method(stage.HandlerName()))
	if name := stage.FailureHandlerName(); name != "" {
		step.Dot("Catch").Call(method(name))
	}
	if stage.Timeout > 0 {
		step.Dot("Timeout").Call(f.duration(stage.Timeout))
	}
	if stage.Undo != nil {
		step.Dot("Undo").Call(jen.Lit(stage.Undo.ID))
	}
	return step
}

// receiving returns the runtime's constructor for a stage's step, and the
// parameter by which that step's handler gets its input.
func (f *file) receiving(stage model.Stage) (constructor string, input jen.Code) {
	typ := f.typ(stage.Input)
	switch {
	case stage.Kind == model.Calls:
		return "NextStep", jen.Id("reply").Add(typ)
	case stage.Kind == model.Gathers && stage.Catch:
		return "GatherResultsStep", jen.Id("results").Index().Add(f.mats("Result")).Types(typ)
	case stage.Kind == model.Gathers:
		return "GatherStep", jen.Id("replies").Index().Add(typ)
	case stage.Kind == model.Awaits:
		return "AwaitStep", jen.Id("input").Add(typ)
	default:
		return "NextStep", jen.Id("input").Add(typ)
	}
}

// duration writes d in the largest unit that divides it.
func (f *file) duration(d time.Duration) jen.Code {
	const day = 24 * time.Hour
	times := func(n time.Duration, unit jen.Code) jen.Code {
		if n == 1 {
			return unit
		}
		// Lit would convert an int64, and an int may be too small.
		return jen.Id(strconv.FormatInt(int64(n), 10)).Op("*").Add(unit)
	}
	unit := func(name string) jen.Code { return f.imports.qualify("time", "time", name) }
	if d%day == 0 {
		return times(d/day, times(24, unit("Hour")))
	}
	for _, u := range []struct {
		name string
		size time.Duration
	}{
		{"Hour", time.Hour},
		{"Minute", time.Minute},
		{"Second", time.Second},
		{"Millisecond", time.Millisecond},
		{"Microsecond", time.Microsecond},
	} {
		if d%u.size == 0 {
			return times(d/u.size, unit(u.name))
		}
	}
	return times(d, unit("Nanosecond"))
}
