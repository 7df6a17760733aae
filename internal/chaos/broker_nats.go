package main

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/matsgen/matsgen/internal/testserver"
	"github.com/matsgen/matsgen/runtime/driver"
	"github.com/matsgen/matsgen/runtime/nats"
)

// natsConfig makes room for the workload's largest documents, and has a lame-duck
// shutdown take as little time as the server allows.
const natsConfig = `
max_payload: 8MB
lame_duck_grace_period: 1s
lame_duck_duration: 30s`

type natsBroker struct {
	size    int
	members testserver.NATSCluster
	// miscounts is nil unless the server has them.
	miscounts miscounts
}

// miscounts holds each queue's latest count of unacknowledged messages. After a kill, a server
// of 2.9 may count some for good that it has already removed.
type miscounts map[string]struct {
	unacked int
	since   time.Time
}

// longestUnacked is well past a lease, after which a real message would have come again.
const longestUnacked = 30 * time.Second

// unacked leaves out a count that has stood for too long to be real.
func (m miscounts) unacked(q driver.QueueStats) int {
	if m == nil {
		return q.Unacked
	}
	latest := m[q.Name]
	if latest.unacked != q.Unacked || q.Ready > 0 {
		latest.unacked, latest.since = q.Unacked, time.Now()
		m[q.Name] = latest
	}
	if time.Since(latest.since) > longestUnacked {
		return 0
	}
	return q.Unacked
}

func (*natsBroker) name() string { return "nats" }

func (*natsBroker) driver(urls []string) driver.Administrable {
	return nats.New(strings.Join(urls, ","))
}

func (b *natsBroker) start(ctx context.Context) (err error) {
	if b.members, err = testserver.StartNATSCluster(ctx, b.size, testserver.NATSConfig(natsConfig)); err != nil {
		return err
	}
	var server struct{ Version string }
	if err = b.members[0].Monitor(ctx, "/varz", &server); strings.HasPrefix(server.Version, "2.9.") {
		b.miscounts = miscounts{}
	}
	return err
}

func (b *natsBroker) urls() []string { return strings.Split(b.members.URL(), ",") }

func (b *natsBroker) close() { b.members.Close() }

func (b *natsBroker) depths(ctx context.Context) (map[string]int, error) {
	admin, err := inspect(b)
	if err != nil {
		return nil, err
	}
	queues, err := admin.Queues(ctx)
	if err != nil {
		return nil, err
	}
	depths := map[string]int{}
	for _, q := range queues {
		if q.DepthUnknown {
			return nil, fmt.Errorf("the depth of %s is unknown", q.Name)
		}
		depths[q.Name] = q.Ready + b.miscounts.unacked(q)
	}
	// The listing has no private queues, and may leave out a stream without a leader.
	streams, err := b.streams(ctx)
	if err != nil {
		return nil, err
	}
	for _, s := range streams {
		if slices.Contains(s.Config.Subjects, queuePrefix+"~private.>") {
			depths[s.Name] += s.wanted()
		}
	}
	return depths, eachHasLeader(streams)
}

// A natsStream is one member's replica of a stream.
type natsStream struct {
	Name    string
	Cluster struct{ Leader string }
	Config  struct{ Subjects []string }
	State   struct {
		Last uint64 `json:"last_seq"`
	}
	Consumers []struct {
		Cluster struct{ Leader string }
		Ready   int `json:"num_pending"`
		Unacked int `json:"num_ack_pending"`
	} `json:"consumer_detail"`
	member *testserver.NATSServer
}

// wanted counts the messages that are wanted by the consumers which this member leads.
func (s natsStream) wanted() (n int) {
	for _, c := range s.Consumers {
		if c.Cluster.Leader == "" || c.Cluster.Leader == s.member.Name() {
			n += c.Ready + c.Unacked
		}
	}
	return n
}

func (s natsStream) leads() bool { return s.Cluster.Leader == s.member.Name() }

// streams asks each running member for its replicas.
func (b *natsBroker) streams(ctx context.Context) (streams []natsStream, err error) {
	for _, member := range b.members {
		if !member.Running() {
			continue
		}
		var state struct {
			Accounts []struct {
				Streams []natsStream `json:"stream_detail"`
			} `json:"account_details"`
		}
		if err := member.Monitor(ctx, "/jsz?streams=true&consumers=true&config=true", &state); err != nil {
			return nil, err
		}
		for _, account := range state.Accounts {
			for _, s := range account.Streams {
				s.member = member
				streams = append(streams, s)
			}
		}
	}
	return streams, nil
}

func eachHasLeader(streams []natsStream) error {
	for _, s := range streams {
		if !slices.ContainsFunc(streams, func(other natsStream) bool { return other.Name == s.Name && other.leads() }) {
			return fmt.Errorf("%s has no leader", s.Name)
		}
	}
	return nil
}
