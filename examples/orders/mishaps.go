package main

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"sync"

	"github.com/matsgen/matsgen/runtime/mats"
)

// A mishap is what goes wrong for an order, so that the monitor has something to show.
type mishap struct {
	stage string
	// attempts is how many of them fail, and fatal says that this makes a dead letter.
	attempts int
	fatal    bool
	happen   func() error
}

func mishapOf(orderID string) mishap {
	_, digits, _ := strings.Cut(orderID, "-")
	n, _ := strconv.Atoi(digits)
	switch {
	case n%3 == 2: // a teapot, and those are sold out
		return mishap{}
	case n%45 == 3:
		return mishap{"Payment.charge", 1, true, func() error {
			return mats.Refuse(fmt.Errorf("charge %s: the card issuer answered 503 Service Unavailable", orderID))
		}}
	case n%120 == 7:
		return mishap{"Payment.charge", 1, true, func() error {
			return mats.Refuse(fmt.Errorf("account-%d is on hold until it has been reviewed", n%7))
		}}
	case n%300 == 1:
		return mishap{"Order.place:Charge", 6, true, func() error { panic("no receipt template for this country") }}
	case n%10 == 4:
		return mishap{"Stock.reserve", 1, false, func() error { return errors.New("warehouse: connection reset by peer") }}
	}
	return mishap{}
}

// mishaps befall each message once, so a dead letter succeeds when it is reissued.
type mishaps struct{ died sync.Map }

func (m *mishaps) handle(ctx context.Context, s *mats.Stage, next func(context.Context) error) error {
	info := s.Info()
	due := mishapOf(strings.TrimSuffix(strings.TrimPrefix(s.TraceID(), "shop.order["), "]"))
	if _, reissued := m.died.Load(info.MessageID); reissued || due.stage != info.Stage || info.Attempt > due.attempts {
		return next(ctx)
	}
	if due.fatal && info.Attempt == due.attempts {
		m.died.Store(info.MessageID, true)
	}
	return due.happen()
}
