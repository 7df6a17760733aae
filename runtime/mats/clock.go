package mats

import "time"

// realClock is the default of Config.Clock.
type realClock struct{}

func (realClock) Now() time.Time { return time.Now() }

func (realClock) At(t time.Time, f func()) (cancel func()) {
	timer := time.AfterFunc(time.Until(t), f)
	return func() { timer.Stop() }
}
