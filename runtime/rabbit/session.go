package rabbit

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
	"golang.org/x/sync/semaphore"

	"github.com/matsgen/matsgen/runtime/rabbit/internal/socket"
)

const (
	// parallelSetups bounds the channels being set up on one connection at a time.
	parallelSetups = 64
	// spareChannels are kept open, which saves each declaration two round trips.
	spareChannels = 8
	// fewestChannels is the lowest channel_max under which waiting for one can help.
	fewestChannels = 4
)

// A session is one AMQP connection, from dial to loss.
type session struct {
	conn    *amqp.Connection
	socket  *socket.Conn
	timeout time.Duration
	slots   *semaphore.Weighted
	spare   chan *amqp.Channel
	pool    *channelPool // nil unless it is for publishing
	blocked atomic.Bool  // by a memory or disk alarm
}

func newSession(timeout time.Duration) *session {
	return &session{timeout: timeout, slots: semaphore.NewWeighted(parallelSetups), spare: make(chan *amqp.Channel, spareChannels)}
}

// setupWeight is how many slots a setup takes, so that setups together use no more
// than a quarter of the connection's channels.
func (s *session) setupWeight() int64 {
	setups := max(int64(s.conn.Config.ChannelMax)/4, 1)
	return (parallelSetups + setups - 1) / setups
}

// consumerChannels is what setups leave, less one for a channel that is closing.
func (s *session) consumerChannels() int {
	return max(int(s.conn.Config.ChannelMax)-int(parallelSetups/s.setupWeight())-1, 1)
}

// channel returns a channel that nobody else is using.
func (s *session) channel() (*amqp.Channel, error) {
	select {
	case channel := <-s.spare:
		return channel, nil
	default:
	}
	channel, err := s.conn.Channel()
	if errors.Is(err, amqp.ErrChannelMax) {
		limit := s.conn.Config.ChannelMax
		if err = fmt.Errorf("all %d channels that channel_max allows a connection are in use", limit); limit < fewestChannels {
			err = refusal{fmt.Errorf("%w: raise it to 16 or more", err)}
		}
	}
	return channel, err
}

// open returns a channel on which setup has succeeded. A setup that takes too long
// costs only its channel, so one hung queue never costs the connection.
func (s *session) open(ctx context.Context, setup func(*amqp.Channel) error) (*amqp.Channel, error) {
	if s.slots.Acquire(ctx, s.setupWeight()) != nil {
		return nil, context.Cause(ctx)
	}
	defer s.slots.Release(s.setupWeight())
	var channel *amqp.Channel
	err := callWithin(ctx, s.timeout, func() (err error) {
		if channel, err = s.channel(); err != nil {
			return err
		}
		if err = setup(channel); err != nil {
			go channel.Close()
		}
		return err
	}, func() { _ = channel.Close() })
	if err != nil {
		return nil, err
	}
	return channel, nil
}

// withChannel runs use on a channel of its own, since any error closes a channel.
func (s *session) withChannel(ctx context.Context, use func(*amqp.Channel) error) error {
	channel, err := s.open(ctx, use)
	if err != nil {
		return err
	}
	select {
	case s.spare <- channel:
	default:
		go channel.Close()
	}
	return nil
}

// close ends the connection in order, if the broker is reading it.
func (s *session) close() {
	if !s.blocked.Load() {
		_ = s.conn.Close()
	}
	s.abort()
}

// abort ends the connection without waiting for the broker.
func (s *session) abort() { s.socket.Abort(errClosed) }

// notifyClose returns a function that tells why the channel has closed.
func notifyClose(channel *amqp.Channel) func() error {
	closes := channel.NotifyClose(make(chan *amqp.Error, 1))
	return func() error {
		if cause := <-closes; cause != nil {
			return fmt.Errorf("channel lost: %w", cause)
		}
		return amqp.ErrClosed
	}
}
