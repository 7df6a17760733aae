// Package miscompile misuses generated code. Each marked line must fail to compile.
package miscompile

import (
	"context"

	"github.com/matsgen/matsgen/runtime/mats"
	"github.com/matsgen/matsgen/testdata/golden/billing/billing"
	"github.com/matsgen/matsgen/testdata/golden/shop/order"
	"github.com/matsgen/matsgen/testdata/golden/shop/orderapi"
	"github.com/matsgen/matsgen/testdata/golden/shop/stockapi"
	"github.com/matsgen/matsgen/testdata/golden/shop/web"
	"github.com/matsgen/matsgen/testdata/golden/travel/hotelapi"
	"github.com/matsgen/matsgen/testdata/golden/travel/trip"
	"github.com/matsgen/matsgen/testdata/golden/travel/tripapi"
)

type onlyStart struct{}

func (onlyStart) Start(context.Context, *order.PlaceFlow, orderapi.Order) (mats.Outcome, error) {
	return mats.Outcome{}, nil
}

func wrongReply(context.Context, *mats.Stage, stockapi.ReserveRequest) (orderapi.Receipt, error) {
	return orderapi.Receipt{}, nil
}

func _(ctx context.Context, node *mats.Node, place *order.PlaceFlow, done *web.DoneFlow) {
	order.HostPlace(node, onlyStart{})     // want: missing method
	stockapi.HostReserve(node, wrongReply) // want: cannot use wrongReply

	place.Reserve(orderapi.Order{})     // want: as stockapi.ReserveRequest value
	place.Reply(stockapi.Reservation{}) // want: as orderapi.Receipt value
	place.End()                         // want: place.End undefined
	done.Reply(orderapi.Receipt{})      // want: done.Reply undefined
	web.ReplyToDone(place.State)        // want: as web.doneState value

	stock := stockapi.NewStockClient(node)
	toDone := web.ReplyToDone(done.State)
	stock.Reserve.Send(ctx, orderapi.Order{})                     // want: as stockapi.ReserveRequest value
	stock.Reserve.Request(ctx, stockapi.ReserveRequest{}, toDone) // want: cannot use toDone
	stock.Release.Call(ctx, stockapi.Reservation{})               // want: stock.Release.Call undefined
}

// uncaught lacks the handler that catch asks for.
type uncaught struct{ trip.BookStages }

func (uncaught) OnReserveFailed() {}

// plainQuotes ignores that a gather with catch delivers results.
type plainQuotes struct{ trip.BookStages }

func (plainQuotes) OnQuotes(context.Context, *trip.BookFlow, []hotelapi.Quote) (mats.Outcome, error) {
	return mats.Outcome{}, nil
}

func onRoom(context.Context, *mats.Stage, hotelapi.Room) error { return nil }

func hearRoom(context.Context, hotelapi.Room) {}

func _(ctx context.Context, node *mats.Node, book *trip.BookFlow, waitlist *trip.WaitlistFlow) {
	trip.HostBook(node, uncaught{})    // want: wrong type for method OnReserveFailed
	trip.HostBook(node, plainQuotes{}) // want: wrong type for method OnQuotes
	_ = trip.BookStages.OnQuotesFailed // want: OnQuotesFailed undefined

	book.Quotes(hotelapi.Stay{})                 // want: as ..hotelapi.Stay value
	book.Approve(trip.Approval{})                // want: as string value
	book.Waitlist(hotelapi.Stay{})               // want: as tripapi.Trip value
	book.Reserve(hotelapi.Stay{}, mats.Direct()) // want: too many arguments
	waitlist.Retry(trip.Approval{}, mats.Direct())

	trip.ResumeBookApprove(ctx, node, "key", hotelapi.Room{})             // want: as trip.Approval value
	trip.BookWithState(node, waitlist.State)                              // want: as trip.BookState value
	trip.AbandonWithState(node, trip.Abandon{}).Call(ctx, trip.Abandon{}) // want: Call undefined
	_ = web.DoneWithState                                                 // want: undefined: web.DoneWithState

	trips := tripapi.NewTripClient(node)
	trips.Booked.Publish(ctx, tripapi.Trip{})                       // want: as tripapi.Booked value
	trips.Booked.Send(ctx, tripapi.Booked{})                        // want: trips.Booked.Send undefined
	trips.Book.Publish(ctx, tripapi.Trip{})                         // want: trips.Book.Publish undefined
	trips.Book.Request(ctx, tripapi.Trip{}, trips.Booked.ReplyTo()) // want: cannot use trips.Booked.ReplyTo
	tripapi.SubscribeBooked(node, "Mail.confirm", onRoom)           // want: cannot use onRoom
	tripapi.ListenBooked(node, hearRoom)                            // want: cannot use hearRoom
}

func _(ctx context.Context, node *mats.Node, id int64) {
	billing.CancelSubscribe(ctx, node, id) // want: as ids.Customer value
	order.StatusPlace(ctx, node, id)       // want: undefined: order.StatusPlace
}
