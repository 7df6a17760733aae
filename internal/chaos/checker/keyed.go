package checker

import (
	"fmt"
	"maps"
	"slices"
	"strings"
)

// A Rule is a promise about keyed flows. Its text is the name for a breach.
type Rule string

// The rules.
const (
	// OneLive is that a flow starts once, and not before the key's last one is over, undos included.
	OneLive Rule = "overlapped"
	// InOrder is that a request which was sent before another was opened also starts before it.
	InOrder Rule = "reordered"
	// CancelIsFinal is that no stage of a flow commits after its cancel.
	CancelIsFinal Rule = "uncancelled"
	// UndoneOnce is that each success is undone once, unless its flow has kept it and replied.
	UndoneOnce Rule = "misundone"
	// ResumedOnce is that a resume which returned nil reaches its flow, and that no other does.
	ResumedOnce Rule = "misresumed"
	// AnsweredOnce is that the caller hears once what has become of its request.
	AnsweredOnce Rule = "misanswered"
)

// Rules lists them all.
var Rules = []Rule{OneLive, InOrder, CancelIsFinal, UndoneOnce, ResumedOnce, AnsweredOnce}

// KeyedResult is the verdict on the keyed flows.
type KeyedResult struct {
	Flows int
	// Broken counts the flows that break each rule.
	Broken map[Rule]int
	// Seen counts what shows that the rules were put to the test.
	Seen struct {
		Busy, Cancelled int
		// Undone counts the undos of cancelled flows, and Late those of successes that no stage had got.
		Undone, Late int
		// Held counts the resumes that came before the await, and were received.
		Held int
	}
	// Examples shows the events of the first few wrong flows.
	Examples []string
}

// A keyedFlow is the history of one request.
type keyedFlow struct {
	events []Event
	// first is the place of the first event of each kind. Places compare only within a database.
	first map[Kind]int
	// over says that no stage may follow, and cancelled that a cancel has found the flow under way.
	over, cancelled bool
	// owed are the reservations that must be undone before the key is free.
	owed   []string
	broken map[Rule]string
}

func (f *keyedFlow) has(kind Kind) bool { _, ok := f.first[kind]; return ok }

func (f *keyedFlow) details(kind Kind) (details []string) {
	for _, e := range f.events {
		if e.Kind == kind {
			details = append(details, e.Detail)
		}
	}
	return details
}

// CheckKeyed judges the events of all services. Those of each must be in the order of their commits.
func CheckKeyed(events []Event) KeyedResult {
	r := KeyedResult{Broken: map[Rule]int{}}
	keys := map[string]*key{}
	for place, e := range events {
		if keys[e.Key] == nil {
			keys[e.Key] = &key{unique: strings.HasPrefix(e.Key, "unique"), flows: map[string]*keyedFlow{}}
		}
		keys[e.Key].replay(place, e)
	}
	for _, name := range slices.Sorted(maps.Keys(keys)) {
		k := keys[name]
		k.checkOrder()
		for _, id := range slices.Sorted(maps.Keys(k.flows)) {
			f := k.flows[id]
			k.checkAnswer(f)
			f.checkUndos()
			f.checkResumes()
			r.add(f)
		}
	}
	return r
}

// A key is the history of the flows that share one.
type key struct {
	unique bool
	flows  map[string]*keyedFlow
	// started are in the order of their starts.
	started []*keyedFlow
	// spareCancels found no flow under way. Each may have ended one before its first stage.
	spareCancels int
}

// replay applies the rules that depend on what had been committed before an event.
func (k *key) replay(place int, e Event) {
	f := k.flows[e.Flow]
	if f == nil {
		f = &keyedFlow{first: map[Kind]int{}, broken: map[Rule]string{}}
		k.flows[e.Flow] = f
	}
	if f.events = append(f.events, e); !f.has(e.Kind) {
		f.first[e.Kind] = place
	}
	latest := &keyedFlow{over: true}
	if len(k.started) > 0 {
		latest = k.started[len(k.started)-1]
	}

	switch e.Kind {
	case Cancelled:
		if latest.over {
			k.spareCancels++
		} else {
			latest.over, latest.cancelled = true, true
		}
	case Undone:
		f.owed = slices.DeleteFunc(f.owed, func(id string) bool { return id == e.Detail })
	case Started, Continued, Kept, Awaits, Received, Ended:
		// The flow that Status named is either the one that was cancelled, or was over by then.
		if f.cancelled || f.has(Cancelled) {
			f.broken[CancelIsFinal] = "a stage committed after the cancel"
		} else if e.Kind != Started && (f != latest || f.over) {
			f.broken[OneLive] = "a stage committed while the flow did not have the key"
		}
		k.replayStage(f, latest, e)
	}
}

func (k *key) replayStage(f, latest *keyedFlow, e Event) {
	switch e.Kind {
	case Started:
		if !latest.over || len(latest.owed) > 0 {
			f.broken[OneLive] = "it started while " + latest.events[0].Flow + " was live"
		} else if len(f.details(Started)) > 1 {
			f.broken[OneLive] = "it started twice"
		}
		k.started = append(k.started, f)
	case Kept:
		f.owed = append(f.owed, e.Detail)
	case Ended:
		if f.over = true; e.Detail == "replied" {
			f.owed = nil
		}
	}
}

func (k *key) checkOrder() {
	if k.unique {
		return
	}
	var openedLast *keyedFlow // of those that have started so far
	for _, f := range k.started {
		if openedLast != nil && f.has(Sent) && f.first[Sent] < openedLast.first[Opened] {
			f.broken[InOrder] = "it started after " + openedLast.events[0].Flow + ", which was sent later"
		}
		if openedLast == nil || f.first[Opened] > openedLast.first[Opened] {
			openedLast = f
		}
	}
}

func (k *key) checkAnswer(f *keyedFlow) {
	answers, want := f.details(Answered), f.details(Ended)
	if f.cancelled {
		want = []string{"cancelled"}
	}
	switch {
	case !f.has(Opened):
		f.broken[AnsweredOnce] = "its request was never committed"
	case len(answers) == 0 && !f.has(Sent) && !f.has(Started): // The send may have failed.
	case len(answers) != 1:
		f.broken[AnsweredOnce] = fmt.Sprintf("its caller got %d answers", len(answers))
	case f.has(Started):
		if !slices.Equal(answers, want) {
			f.broken[AnsweredOnce] = fmt.Sprintf("its caller got %q, not %q", answers, want)
		}
	case answers[0] == "cancelled" && k.spareCancels > 0:
		k.spareCancels--
	case answers[0] != "busy" || !k.unique:
		f.broken[AnsweredOnce] = fmt.Sprintf("it never started, and nothing accounts for the answer %q", answers[0])
	}
}

func (f *keyedFlow) checkUndos() {
	want := f.details(Reserved)
	if kept := f.details(Kept); slices.Contains(f.details(Ended), "replied") {
		want = slices.DeleteFunc(want, func(id string) bool { return slices.Contains(kept, id) })
	}
	got := f.details(Undone)
	slices.Sort(want)
	if slices.Sort(got); !slices.Equal(got, want) {
		f.broken[UndoneOnce] = fmt.Sprintf("%q were undone, not %q", got, want)
	}
}

func (f *keyedFlow) checkResumes() {
	received := f.details(Received)
	if len(received) > 1 || len(received) == 1 && !slices.Contains(f.details(Resumed), received[0]) {
		f.broken[ResumedOnce] = fmt.Sprintf("it received %q", received)
	}
	awaits := slices.IndexFunc(f.events, func(e Event) bool { return e.Kind == Awaits })
	if awaits < 0 || f.cancelled && len(received) == 0 {
		return
	}
	for i, e := range f.events {
		expired := i < awaits && !e.Expires.After(f.events[awaits].At)
		if e.Kind == Resumed && !expired && !slices.Contains(received, e.Detail) {
			f.broken[ResumedOnce] = "the resume " + e.Detail + " returned nil, and never reached it"
		}
	}
}

func (r *KeyedResult) add(f *keyedFlow) {
	r.Flows++
	if answers := f.details(Answered); slices.Contains(answers, "busy") {
		r.Seen.Busy++
	} else if slices.Contains(answers, "cancelled") {
		r.Seen.Cancelled++
		r.Seen.Undone += len(f.details(Undone))
		r.Seen.Late += len(f.details(Reserved)) - len(f.details(Kept))
	}
	if f.has(Received) && f.first[Resumed] < f.first[Awaits] {
		r.Seen.Held++
	}

	var lines []string
	for _, rule := range slices.Sorted(maps.Keys(f.broken)) {
		r.Broken[rule]++
		lines = append(lines, fmt.Sprintf("flow %s with key %s is %s: %s", f.events[0].Flow, f.events[0].Key, rule, f.broken[rule]))
	}
	if len(lines) == 0 || len(r.Examples) >= maxExamples {
		return
	}
	for _, e := range f.events {
		lines = append(lines, fmt.Sprintf("  %s %-9s %s", e.At.Format("15:04:05.000"), e.Kind, e.Detail))
	}
	r.Examples = append(r.Examples, strings.Join(lines, "\n"))
}
