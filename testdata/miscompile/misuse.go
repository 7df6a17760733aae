// Package miscompile misuses generated code. Each marked line must fail to compile.
package miscompile

import (
	"context"

	"github.com/matsgen/matsgen/runtime/mats"
	"github.com/matsgen/matsgen/testdata/golden/shop/order"
	"github.com/matsgen/matsgen/testdata/golden/shop/orderapi"
	"github.com/matsgen/matsgen/testdata/golden/shop/stockapi"
	"github.com/matsgen/matsgen/testdata/golden/shop/web"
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
