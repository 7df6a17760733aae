package breaking_test

import "testing"

func TestModifiersThatHurtFlowsInFlight(t *testing.T) {
	stages := func(name, before, after string, want ...string) change {
		return change{name: name, edits: list(before, after), want: want, source: `
//mats:request S.a
//mats:request S.do
//mats:reply S.do
//mats:request S.undo
//mats:request S.other
type T struct{}

//mats:state S.a
//mats:stage ` + before + `
type state struct{}`}
	}
	const then = "\n//mats:stage "
	judge(t, []change{
		stages("await loses timeout and catch", "X awaits T timeout=1h catch", "X awaits T", "catch-removed S.a:X/catch"),
		stages("call loses timeout and catch", "X calls S.do timeout=1s catch", "X calls S.do", "catch-removed S.a:X/catch"),
		stages("gather loses catch", "X gathers S.do catch timeout=1h", "X gathers S.do timeout=30d", "catch-removed S.a:X/catch"),
		stages("an undo replaces a handler", "X calls S.do"+then+"Y calls S.do catch", "X calls S.do undo=S.undo"+then+"Y calls S.do", "undo-changed S.a:X/undo"),
		stages("a handler replaces an undo", "X calls S.do undo=S.undo"+then+"Y calls S.do", "X calls S.do"+then+"Y calls S.do catch", "undo-changed S.a:X/undo"),
		stages("a gather's undo replaces its catch", "X gathers S.do catch", "X gathers S.do undo=S.undo", "undo-changed S.a:X/undo"),

		stages("the timeout goes first", "X awaits T timeout=1h catch", "X awaits T catch"),
		stages("and then the catch", "X awaits T catch", "X awaits T"),
		stages("another timeout", "X awaits T timeout=1h catch", "X awaits T catch timeout=5m"),
		stages("an uncaught timeout goes", "X calls S.do timeout=1h", "X calls S.do"),
		stages("all are added", "X calls S.do", "X calls S.do timeout=1h catch undo=S.undo"),
		stages("another undo", "X calls S.do undo=S.undo", "X calls S.do undo=S.other"),
		stages("no undo", "X calls S.do undo=S.undo", "X calls S.do"),
	})
}
