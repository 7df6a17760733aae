package rabbit

import (
	"errors"
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/matsgen/matsgen/runtime/driver"
)

// limits hold for every RabbitMQ server, whatever its settings.
var limits = driver.Limits{
	BodySize:   512 << 20, // the highest max_message_size
	HeaderSize: 64 << 10,  // half of the default frame_max
	NameSize:   math.MaxUint8,
	Prefetch:   math.MaxUint16,
}

func (*conn) Limits() driver.Limits { return limits }

func (c *conn) Capabilities() driver.Capabilities {
	return driver.Capabilities{Delays: true, Locks: true, Plain: true, FixedPrefetch: c.clustered}
}

func checkMessage(prefix string, m *driver.Message) error {
	for name := range m.Headers {
		if reservedHeader(name) {
			return fmt.Errorf("header name %.64q is reserved for the broker", name)
		}
	}
	return limits.CheckMessage(prefix, m)
}

// reservedHeader reports whether the broker adds the header or acts on it.
func reservedHeader(name string) bool {
	return strings.HasPrefix(name, "x-") || name == "CC" || name == "BCC"
}

func checkSource(prefix string, s driver.Source) error {
	if name := lockName(prefix, s.Lock); len(name) > limits.NameSize {
		return fmt.Errorf("lock name %q is over %d bytes", name, limits.NameSize)
	}
	return limits.CheckSource(prefix, s)
}

// lockName returns the name of the queue that stands for a lock.
func lockName(prefix, lock string) string { return prefix + "~lock." + lock }

const (
	// smallBody is taken to fit any broker, until one says otherwise.
	smallBody = 4 << 10
	// propertiesOverhead is the most that a header frame takes beside the id and the headers.
	propertiesOverhead = 80
)

var tooLargeReply = regexp.MustCompile(`message size \d+ is larger than \D*(\d+)`)

// A sizeLimit is what a session has learnt of the broker's max_message_size. The
// broker tells it only by closing the channel of a message that is too large, so
// one that is larger than any before it is sent alone.
type sizeLimit struct {
	mu      sync.Mutex
	largest int // body that is known to fit
	limit   int // zero while unknown
	triedAt time.Time
	// raises counts how often the limit was found raised, which outdates the channels.
	raises atomic.Int32
}

func tooLarge(size, limit int) error {
	return &driver.TooLargeError{Size: size, Limit: limit, Setting: "max_message_size"}
}

// fits reports whether the broker is known to take a body of the given size.
func (s *sizeLimit) fits(size int) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return size <= s.largest || s.limit == 0 && size <= smallBody
}

// try refuses a body that is over the known limit, except that now and then it
// lets one find out whether the limit has been raised. That takes a fresh channel,
// since each keeps the limit that it was opened with.
func (s *sizeLimit) try(size int) (fresh bool, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case s.limit == 0 || size <= s.limit:
		return false, nil
	case time.Since(s.triedAt) < refusalPause:
		return false, tooLarge(size, s.limit)
	}
	s.triedAt = time.Now()
	return true, nil
}

// accepted records that the broker has taken a body of the given size.
func (s *sizeLimit) accepted(size int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.limit > 0 && size > s.limit {
		s.limit = 0
		s.raises.Add(1)
	}
	s.largest = max(s.largest, size)
}

// learn records and returns the limit, if that is why a channel was closed.
func (s *sizeLimit) learn(cause error) (limit int, ok bool) {
	reply, ok := errors.AsType[*amqp.Error](cause)
	if !ok {
		return 0, false
	}
	match := tooLargeReply.FindStringSubmatch(reply.Reason)
	if match == nil {
		return 0, false
	}
	limit, _ = strconv.Atoi(match[1]) // it is all digits
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.limit > 0 && limit > s.limit {
		s.raises.Add(1)
	}
	s.largest, s.limit, s.triedAt = limit, limit, time.Now()
	return limit, true
}

// checkFrame refuses a message whose properties do not fit in one frame, for which
// the broker would close the whole connection.
func checkFrame(m *driver.Message, s *session) error {
	size, limit := propertiesOverhead+len(m.ID)+m.HeaderSize(), s.conn.Config.FrameSize
	if limit > 0 && size > limit {
		return fmt.Errorf("%w: the message's headers take %d bytes, and the broker's frame_max is %d", driver.ErrRefused, size, limit)
	}
	return nil
}
