package matstest_test

import (
	"context"
	"fmt"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/matsgen/matsgen/runtime/mats"
	"github.com/matsgen/matsgen/runtime/matstest"
	"github.com/matsgen/matsgen/testdata/golden/travel/hotelapi"
	"github.com/matsgen/matsgen/testdata/golden/travel/trip"
	"github.com/matsgen/matsgen/testdata/golden/travel/tripapi"
)

// doomed is a test that is meant to fail.
type doomed struct {
	testing.TB
	failures []string
	cleanups []func()
}

func (d *doomed) Failed() bool           { return len(d.failures) > 0 }
func (d *doomed) Cleanup(cleanup func()) { d.cleanups = append(d.cleanups, cleanup) }

func (d *doomed) Errorf(format string, args ...any) {
	d.failures = append(d.failures, fmt.Sprintf(format, args...))
}

func (d *doomed) Fatalf(format string, args ...any) {
	d.Errorf(format, args...)
	runtime.Goexit()
}

func wantFailure(t *testing.T, want string, test func(testing.TB)) {
	t.Helper()
	d := &doomed{TB: t}
	var running sync.WaitGroup
	running.Go(func() { test(d) })
	running.Wait()
	for _, cleanup := range slices.Backward(d.cleanups) {
		cleanup()
	}
	if got := strings.Join(d.failures, "\n"); !strings.Contains(got, want) {
		t.Errorf("the test failed with %q, want %q", got, want)
	}
}

type stub struct{}

func (stub) Send(context.Context, hotelapi.Room, ...mats.SendOption) error { return nil }

func TestMistakesFailTheTest(t *testing.T) {
	for want, test := range map[string]func(world){
		"unexpected dead letter": func(w world) {
			trip.Host(w.node)
			matstest.Request(w.Fabric, w.trips.Book, tripapi.Trip{})
		},
		"nobody hosts Hotel.reserve (1 waiting)": func(w world) {
			trip.Host(w.node)
			matstest.Request(w.Fabric, w.trips.Book, oslo).Answered()
		},
		"at the end of the test: nobody hosts Trip.book": func(w world) { matstest.Request(w.Fabric, w.trips.Book, oslo) },
		"its path is [Hotel.quote]": func(w world) {
			matstest.Fake(w.Fabric, w.hotel.Quote).Hold()
			_, _ = matstest.Request(w.Fabric, w.hotel.Quote, grand).Reply()
		},
		"the fake has no answer": func(w world) {
			matstest.Fake(w.Fabric, w.hotel.Quote)
			matstest.Request(w.Fabric, w.hotel.Quote, grand)
		},
		"has a fake already": func(w world) {
			matstest.Fake(w.Fabric, w.hotel.Quote)
			matstest.Fake(w.Fabric, w.hotel.Quote)
		},
		"already hosted":           func(w world) { trip.Host(w.node); trip.Host(w.node); w.Start() },
		"no flow has the trace id": func(w world) { w.Path("none") },
		"does not go back":         func(w world) { w.Advance(-1) },
		"there is no app":          func(w world) { w.DB("none") },
		"the schema of bad":        func(w world) { w.Node("bad", matstest.Schema("nonsense")) },
		"a generated client":       func(w world) { matstest.Sent(w.Fabric, stub{}) },
		"has not been started": func(w world) {
			w.Start()
			matstest.RunStage(w.Fabric, w.node, trip.Booking{}.Start, trip.BookState{}, oslo)
		},
		"carries no value": func(w world) {
			matstest.Value[hotelapi.Room](matstest.RunStage(w.Fabric, w.node, trip.Booking{}.OnReserve, trip.BookState{Trip: oslo}, seven))
		},
	} {
		t.Run(want, func(t *testing.T) { wantFailure(t, want, func(t testing.TB) { test(newWorld(t)) }) })
	}
}

func TestSettleNamesWhatHangs(t *testing.T) {
	wantFailure(t, "still busy: Hotel.release", func(t testing.TB) {
		w := newWorld(t, matstest.Patience(time.Second))
		over := make(chan struct{})
		defer close(over)
		hotelapi.HostRelease(w.node, func(_ context.Context, s *mats.Stage, _ hotelapi.Room) error {
			s.AfterCommit(func(context.Context) error { <-over; return nil })
			return nil
		})
		w.release(t)
	})
}
