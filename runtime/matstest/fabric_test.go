package matstest_test

import (
	"context"
	"errors"
	"path/filepath"
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/matsgen/matsgen/runtime/mats"
	"github.com/matsgen/matsgen/runtime/matstest"
	"github.com/matsgen/matsgen/runtime/sqlite"
	"github.com/matsgen/matsgen/testdata/golden/travel/hotelapi"
	"github.com/matsgen/matsgen/testdata/golden/travel/trip"
	"github.com/matsgen/matsgen/testdata/golden/travel/tripapi"
)

var (
	grand = hotelapi.Stay{Hotel: "Grand"}
	oslo  = tripapi.Trip{City: "Oslo", Stays: []hotelapi.Stay{grand}}
	seven = hotelapi.Room{Number: 7}
)

type world struct {
	*matstest.Fabric
	node  *mats.Node
	trips *tripapi.TripClient
	hotel *hotelapi.HotelClient
}

func newWorld(t testing.TB, options ...matstest.Option) world {
	f := matstest.New(t, options...)
	node := f.Node("trips", matstest.Schema(trip.Schema))
	return world{f, node, tripapi.NewTripClient(node), hotelapi.NewHotelClient(node)}
}

func equal[T any](t *testing.T, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Fatalf("-want +got:\n%s", diff)
	}
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func (w world) bookings(t *testing.T) (rooms []int) {
	t.Helper()
	must(t, w.DB("trips").SelectContext(t.Context(), &rooms, `SELECT room FROM bookings`))
	return rooms
}

func TestWholeFlow(t *testing.T) {
	for name, options := range map[string][]matstest.Option{"plain": nil, "rerun": {matstest.Rerun()}} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, options...)
			trip.Host(w.node)
			var heard atomic.Int32
			tripapi.ListenBooked(w.node, func(context.Context, tripapi.Booked) { heard.Add(1) })
			tripapi.SubscribeBooked(w.Node("mail"), "Mail.confirm", func(_ context.Context, s *mats.Stage, _ tripapi.Booked) error {
				s.AfterCommit(func(context.Context) error { heard.Add(1); return nil })
				return nil
			})
			reserve := matstest.Fake(w.Fabric, w.hotel.Reserve).ReplyOnce(seven)

			booking := matstest.Request(w.Fabric, w.trips.Book, oslo, mats.TraceID("one"))
			w.Advance(30*24*time.Hour - time.Millisecond)
			must(t, trip.ResumeBookApprove(t.Context(), w.node, "Oslo", trip.Approval{Granted: true}))
			w.Advance(5*time.Second - time.Millisecond)
			equal(t, booking.Answered(), false)
			w.Advance(time.Millisecond)
			equal(t, heard.Load(), 2)

			room, err := booking.Reply()
			must(t, err)
			equal(t, room, seven)
			equal(t, w.bookings(t), []int{7})
			equal(t, reserve.Requests(), []hotelapi.Stay{grand})
			equal(t, matstest.Sent(w.Fabric, w.hotel.Release), nil)
			equal(t, matstest.Published(w.Fabric, w.trips.Booked), []tripapi.Booked{{Room: 7}})
			path := []string{"Trip.book", "Hotel.reserve", "Trip.book:Reserve", "Trip.book:Approve", "Trip.book:Confirm"}
			equal(t, booking.Path(), path)
			equal(t, w.Path("one"), path)
		})
	}
}

func TestHeldFakeAnswersLate(t *testing.T) {
	w := newWorld(t)
	trip.Host(w.node)
	reserve := matstest.Fake(w.Fabric, w.hotel.Reserve).Reply(seven).Hold()
	release := matstest.FakeTerminator(w.Fabric, w.hotel.Release)
	booking := matstest.Request(w.Fabric, w.trips.Book, oslo)
	equal(t, reserve.Requests(), []hotelapi.Stay{grand})
	equal(t, booking.Answered(), false)
	w.Advance(30 * time.Second)
	equal(t, booking.Answered(), true)
	equal(t, release.Requests(), nil)
	reserve.Release()
	equal(t, release.Requests(), []hotelapi.Room{seven})
}

func TestScriptComesBeforeStandingAnswer(t *testing.T) {
	w := newWorld(t)
	full := &mats.Failure{Code: "full"}
	fake := matstest.Fake(w.Fabric, w.hotel.Reserve).Fail(full).FailOnce(errors.New("retried")).ReplyOnce(seven)
	w.Start()
	room, err := w.hotel.Reserve.Call(t.Context(), grand, mats.NonPersistent())
	must(t, err)
	equal(t, room, seven)
	_, err = matstest.Request(w.Fabric, w.hotel.Reserve, grand).Reply()
	equal(t, err, error(full))
	fake.Answer(func(s hotelapi.Stay) (hotelapi.Room, error) { return hotelapi.Room{Number: len(s.Hotel)}, nil })
	room, err = matstest.Request(w.Fabric, w.hotel.Reserve, grand, mats.Interactive()).Reply()
	must(t, err)
	equal(t, room.Number, 5)
	equal(t, len(fake.Requests()), 3)
}

// hostCounter hosts Hotel.release, and counts its runs.
func hostCounter(node *mats.Node, result error, options ...mats.HostOption) *atomic.Int32 {
	var runs atomic.Int32
	hotelapi.HostRelease(node, func(context.Context, *mats.Stage, hotelapi.Room) error {
		runs.Add(1)
		return result
	}, options...)
	return &runs
}

func (w world) release(t testing.TB, options ...mats.SendOption) {
	t.Helper()
	w.Start()
	must(t, w.hotel.Release.Send(t.Context(), seven, options...))
	w.Settle()
}

func TestRerunExposesOutsideEffects(t *testing.T) {
	w := newWorld(t, matstest.Rerun())
	runs := hostCounter(w.node, nil, mats.Retry(mats.RetryPolicy{Attempts: 1}))
	w.release(t)
	equal(t, runs.Load(), 2)
}

// wideSearch is Trip.book with a gather of many.
type wideSearch struct {
	trip.Booking
	joins *atomic.Int32
}

func (wideSearch) Start(_ context.Context, f *trip.BookFlow, _ tripapi.Trip) (mats.Outcome, error) {
	return f.Quotes(make([]hotelapi.Stay, 20))
}

func (s wideSearch) OnQuotes(_ context.Context, f *trip.BookFlow, _ []mats.Result[hotelapi.Quote]) (mats.Outcome, error) {
	s.joins.Add(1)
	return f.Reply(seven)
}

func TestRerunRunsAJoinAgain(t *testing.T) {
	w := newWorld(t, matstest.Rerun())
	search := wideSearch{joins: new(atomic.Int32)}
	trip.HostBook(w.node, search)
	matstest.Fake(w.Fabric, w.hotel.Quote).Reply(hotelapi.Quote{Cents: 100})
	for range 5 {
		equal(t, matstest.Request(w.Fabric, w.trips.Book, oslo).Answered(), true)
	}
	equal(t, search.joins.Load(), 10)
}

func TestEachSubscriptionRetriesAnEvent(t *testing.T) {
	w := newWorld(t)
	var handled atomic.Int32
	for _, id := range []string{"Mail.confirm", "Audit.record"} {
		tripapi.SubscribeBooked(w.node, id, func(_ context.Context, s *mats.Stage, _ tripapi.Booked) error {
			if s.Info().Attempt == 1 {
				return errors.New("not yet")
			}
			handled.Add(1)
			return nil
		})
	}
	w.Start()
	must(t, w.trips.Booked.Publish(t.Context(), tripapi.Booked{Room: 7}))
	equal(t, matstest.Published(w.Fabric, w.trips.Booked), []tripapi.Booked{{Room: 7}})
	equal(t, handled.Load(), 2)
}

func TestRetryDelaysFollowTheClock(t *testing.T) {
	w := newWorld(t, matstest.RetryDelays())
	runs := hostCounter(w.node, errors.New("down"))
	w.release(t, mats.TraceID("x"))
	equal(t, runs.Load(), 1)
	w.Advance(3 * time.Second)
	equal(t, runs.Load(), 3)
	equal(t, w.DeadLetters(), nil)
	w.Advance(28 * time.Second)
	equal(t, w.DeadLetters(), []matstest.DeadLetter{
		{Stage: "Hotel.release", Reason: "error", Error: "down", Attempts: 6, TraceID: "x", Input: []byte(`{"number":7}`)},
	})
}

func TestEndlessRetriesSettle(t *testing.T) {
	w := newWorld(t)
	runs := hostCounter(w.node, errors.New("down"), mats.Retry(mats.RetryPolicy{Attempts: mats.UntilSuccessful}))
	w.release(t)
	equal(t, runs.Load(), 11)
	w.Advance(5 * time.Minute)
	equal(t, runs.Load(), 12)
}

func TestPublishedRowsAreNotSentAgain(t *testing.T) {
	w := newWorld(t)
	runs := hostCounter(w.node, nil, mats.AtLeastOnce())
	w.Start()
	must(t, w.node.Transact(t.Context(), func(ctx context.Context, _ mats.Tx) error { return w.hotel.Release.Send(ctx, seven) }))
	w.Advance(time.Hour)
	equal(t, runs.Load(), 1)
}

func TestTicksAndTimersComeInOrder(t *testing.T) {
	w := newWorld(t, matstest.StartAt(time.Date(2031, 5, 1, 12, 0, 0, 0, time.UTC)))
	events := make(chan string, 10)
	note := func(what string) {
		events <- what + w.Now().Format(" 02 15:04")
	}
	for _, replica := range []*mats.Node{w.node, w.Node("trips")} {
		mats.Schedule(replica, "Trip.tidy", "@daily", "UTC", func(_ context.Context, _ *mats.Stage, _ time.Time) error {
			note("tick")
			return nil
		})
	}
	hotelapi.HostRelease(w.node, func(_ context.Context, _ *mats.Stage, _ hotelapi.Room) error {
		note("timer")
		return nil
	})
	w.release(t, mats.After(24*time.Hour))
	w.Advance(72 * time.Hour)
	equal(t, len(events), 4)
	equal(t, []string{<-events, <-events, <-events, <-events}, []string{"tick 02 00:00", "timer 02 12:00", "tick 03 00:00", "tick 04 00:00"})
}

func TestOwnStoreAndOwnTransaction(t *testing.T) {
	f := matstest.New(t)
	store, err := sqlite.Open(filepath.Join(t.TempDir(), "own.db"))
	must(t, err)
	t.Cleanup(func() { must(t, store.Close()) })
	node := f.Node("hotel", matstest.Store(store))
	runs := hostCounter(node, nil)
	f.Start()
	tx, err := store.DB().BeginTxx(t.Context(), nil)
	must(t, err)
	must(t, hotelapi.NewHotelClient(node).Release.Send(t.Context(), seven, mats.InTx(tx)))
	must(t, tx.Commit())
	f.Settle()
	equal(t, runs.Load(), 1)
}

func TestMessagesWaitForAStoppedApp(t *testing.T) {
	w := newWorld(t)
	first := w.Node("hotel")
	hostCounter(first, nil)
	w.Start()
	must(t, first.Stop(t.Context()))
	w.release(t)
	runs := hostCounter(w.Node("hotel"), nil)
	w.Settle()
	equal(t, runs.Load(), 1)
}
