package monitor

import (
	"cmp"
	"slices"
	"unicode/utf8"

	"github.com/matsgen/matsgen/runtime/internal/flow"
)

// Sizes in the diagram, whose text is 12 px monospace.
const (
	charWidth  = 7.3
	lanePad    = 10
	laneGap    = 14
	headHeight = 28
	rowHeight  = 30
	loopWidth  = 22
	maxLabel   = 32
)

// A stepKind is also the CSS class of its arrow.
type stepKind string

const (
	stepDone   stepKind = "done"
	stepFailed stepKind = "failed"
	stepAhead  stepKind = "ahead"
)

// A step is a message to a stage, from the stage of the step before.
type step struct {
	Stage string
	Kind  stepKind
}

// A sequence is a flow's path, laid out with a lane for each endpoint.
type sequence struct {
	Width, Height int
	Lanes         []lane
	Arrows        []arrow
}

type lane struct {
	Name, Label string
	X, Width    int
}

func (l lane) Left() int { return l.X - l.Width/2 }

type arrow struct {
	step
	Label    string
	From, To int // lanes' X
	Y        int
	// Answer is set for the way back to a caller.
	Answer bool
}

func (a arrow) Loop() bool { return a.From == a.To }

// LabelX is next to the sender, where no other lane's line is.
func (a arrow) LabelX() int {
	switch {
	case a.Loop():
		return a.From + loopWidth + 6
	case a.To < a.From:
		return a.From - 8
	}
	return a.From + 8
}

func drawSequence(origin string, steps []step) sequence {
	names := []string{flow.EndpointOf(origin)}
	gap := 0
	for _, s := range steps {
		if name := flow.EndpointOf(s.Stage); !slices.Contains(names, name) {
			names = append(names, name)
		}
		gap = max(gap, textWidth(stepLabel(s, false))+loopWidth+laneGap)
	}

	var d sequence
	x := map[string]int{}
	for i, name := range names {
		l := lane{Name: name, Label: shorten(name, maxLabel)}
		l.Width = textWidth(l.Label) + 2*lanePad
		l.X = 1 + l.Width/2
		if i > 0 {
			before := d.Lanes[i-1]
			l.X = before.X + max(gap, (before.Width+l.Width)/2+laneGap)
		}
		d.Lanes, x[name], d.Width = append(d.Lanes, l), l.X, l.X+l.Width/2+2
	}

	from := d.Lanes[0].X
	for i, s := range steps {
		a := arrow{step: s, From: from, To: x[flow.EndpointOf(s.Stage)], Y: headHeight + (i+1)*rowHeight}
		_, name := flow.SplitStage(s.Stage)
		a.Answer = s.Kind == stepAhead || name != "" && !a.Loop()
		a.Label = stepLabel(s, a.Answer)
		if a.Loop() {
			d.Width = max(d.Width, a.LabelX()+textWidth(a.Label))
		}
		d.Arrows, from = append(d.Arrows, a), a.To
	}
	d.Height = headHeight + len(steps)*rowHeight + rowHeight/2
	return d
}

// stepLabel names the function that the message is for.
func stepLabel(s step, answer bool) string {
	_, name := flow.SplitStage(s.Stage)
	if answer {
		name = cmp.Or(name, "reply")
	}
	label := shorten(cmp.Or(name, "start"), maxLabel)
	if s.Kind == stepFailed {
		label += " ✕"
	}
	return label
}

func textWidth(text string) int { return int(charWidth*float64(utf8.RuneCountInString(text))) + 1 }
