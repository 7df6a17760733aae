package matstest_test

import (
	"context"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/matsgen/matsgen/runtime/mats"
	"github.com/matsgen/matsgen/runtime/matstest"
	"github.com/matsgen/matsgen/testdata/golden/travel/hotelapi"
	"github.com/matsgen/matsgen/testdata/golden/travel/trip"
	"github.com/matsgen/matsgen/testdata/golden/travel/tripapi"
)

func run[In any](t *testing.T, stage func(context.Context, *trip.BookFlow, In) (mats.Outcome, error), input In) matstest.Result[trip.BookState] {
	t.Helper()
	f := matstest.New(t, matstest.Rerun())
	return matstest.RunStage(f, f.Node("trips"), stage, trip.BookState{Trip: oslo}, input)
}

func TestOutcomesOfAStageAlone(t *testing.T) {
	var stages trip.Booking
	r := run(t, stages.Start, tripapi.Trip{City: "Oslo", Stays: []hotelapi.Stay{grand, {Hotel: "Plaza"}}})
	equal(t, r.Outcome, matstest.Outcome{Kind: matstest.Gathers, Stage: "Quotes", Endpoint: "Hotel.quote"})
	equal(t, matstest.Value[[]hotelapi.Stay](r), []hotelapi.Stay{grand, {Hotel: "Plaza"}})

	r = run(t, stages.OnQuotes, nil)
	equal(t, r.Outcome, matstest.Outcome{Kind: matstest.GoesTo, Endpoint: "Trip.waitlist"})

	r = run(t, stages.OnReserve, seven)
	equal(t, r.Outcome, matstest.Outcome{Kind: matstest.Awaits, Stage: "Approve"})
	equal(t, r.State, trip.BookState{Trip: oslo, Room: seven})
	equal(t, []bool{r.AwaitsKey("Oslo"), r.AwaitsKey("Rome")}, []bool{true, false})

	r = run(t, stages.OnApprove, trip.Approval{Granted: true, Urgent: true})
	equal(t, r.Outcome, matstest.Outcome{Kind: matstest.Moves, Stage: "Confirm", Direct: true})
	equal(t, matstest.Value[trip.Approval](r).Urgent, true)

	r = run(t, stages.OnApprove, trip.Approval{Granted: true})
	equal(t, r.Outcome, matstest.Outcome{Kind: matstest.Moves, Stage: "Confirm", After: 5 * time.Second})
}

func TestStageAloneCommitsAndSends(t *testing.T) {
	w := newWorld(t)
	r := matstest.RunStage(w.Fabric, w.node, trip.Booking{Trips: w.trips}.OnConfirm, trip.BookState{Room: seven}, trip.Approval{})
	equal(t, r.Outcome, matstest.Outcome{Kind: matstest.Replies})
	equal(t, matstest.Value[hotelapi.Room](r), seven)
	equal(t, matstest.Published(w.Fabric, w.trips.Booked), []tripapi.Booked{{Room: 7}})
	equal(t, w.bookings(t), []int{7})
}

func TestStageAloneGoesWrong(t *testing.T) {
	returning := func(_ context.Context, f *trip.BookFlow, err error) (mats.Outcome, error) {
		f.State.Trip.City = "rolled back"
		return mats.Outcome{}, err
	}
	for kind, err := range map[matstest.Kind]error{matstest.Errs: errors.New("down"), matstest.Fails: &mats.Failure{Code: "full"}} {
		r := run(t, returning, err)
		equal(t, []string{string(r.Outcome.Kind), r.Err.Error(), r.State.Trip.City}, []string{string(kind), err.Error(), "Oslo"})
	}
	if r := run(t, returning, nil); r.Outcome.Kind != matstest.Errs || !strings.Contains(r.Err.Error(), "neither an outcome") {
		t.Errorf("without an outcome, got %+v", r)
	}
}

func TestTerminatorAlone(t *testing.T) {
	abandon := func(_ context.Context, f *trip.AbandonFlow, failure *mats.Failure) (mats.Outcome, error) {
		if failure != nil {
			return f.Fail(failure)
		}
		return f.End()
	}
	for kind, failure := range map[matstest.Kind]*mats.Failure{matstest.Ends: nil, matstest.Fails: {Code: "late"}} {
		w := newWorld(t)
		equal(t, matstest.RunStage(w.Fabric, w.node, abandon, trip.Abandon{}, failure).Outcome.Kind, kind)
	}
}

func TestStageAloneGetsAttachmentsAndProperties(t *testing.T) {
	const tenant = mats.Property[string]("tenant")
	stage := func(_ context.Context, f *trip.BookFlow, _ tripapi.Trip) (mats.Outcome, error) {
		file, fileErr := f.Attachment("file")
		name, _, nameErr := tenant.Get(f)
		f.State.Trip.City = name + string(file)
		outcome, err := f.Reply(seven)
		return outcome, errors.Join(fileErr, nameErr, err)
	}
	f := matstest.New(t)
	r := matstest.RunStage(f, f.Node("trips"), stage, trip.BookState{}, oslo, tenant.With("Os"), mats.Attach("file", "lo"))
	equal(t, r.State.Trip.City, "Oslo")
}

func TestStageAloneMayLeaveBehindAStateThatCannotBeSent(t *testing.T) {
	r := run(t, func(_ context.Context, f *trip.BookFlow, city string) (mats.Outcome, error) {
		f.State.Trip.City = city + "\xff"
		return f.Reply(seven)
	}, "Oslo")
	equal(t, r.Outcome, matstest.Outcome{Kind: matstest.Replies})
	equal(t, r.State.Trip.City, "Oslo\xff")
}
