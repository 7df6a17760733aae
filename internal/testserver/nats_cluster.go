package testserver

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"
)

// NATSCluster is the members of a private NATS cluster. Kill and restart them one
// by one, but close them together. They do not tell clients of each other, so a
// client that is given proxies cannot get around them.
type NATSCluster []*NATSServer

// StartNATSCluster starts that many members and waits until they are ready. One
// member is a server on its own. The context bounds the start only; the cluster
// runs until Close.
func StartNATSCluster(ctx context.Context, members int, options ...NATSOption) (c NATSCluster, err error) {
	if err = c.start(ctx, members, options); err != nil {
		c.Close()
		return nil, err
	}
	return c, nil
}

func (c *NATSCluster) start(ctx context.Context, members int, options []NATSOption) error {
	var routes []string
	for range members {
		s, err := newNATS(options)
		if err != nil {
			return err
		}
		*c = append(*c, s)
		routes = append(routes, fmt.Sprintf("%q", "nats://"+s.routes.addr()))
	}
	for _, s := range *c {
		if members > 1 {
			s.config = append(s.config, fmt.Sprintf("cluster {name: matsgen, no_advertise: true, listen: %q, routes: [%s]}",
				s.routes.addr(), strings.Join(routes, ", ")))
		}
		if err := s.boot(ctx); err != nil {
			return err
		}
	}
	return c.Ready(ctx)
}

// URL returns the members' URLs, between commas.
func (c NATSCluster) URL() string {
	var urls []string
	for _, s := range c {
		urls = append(urls, s.URL())
	}
	return strings.Join(urls, ",")
}

// Ready waits until JetStream has a leader with which every member is up to date.
// All members must be running. It does not ask /healthz, which on 2.9 fails under load
// whenever any replica of a stream or consumer is a message behind.
func (c NATSCluster) Ready(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	for {
		err := c.ready(ctx)
		if err == nil {
			return nil
		}
		select {
		case <-time.After(50 * time.Millisecond):
		case <-ctx.Done():
			return fmt.Errorf("%w while waiting for the cluster: %w", ctx.Err(), err)
		}
	}
}

func (c NATSCluster) ready(ctx context.Context) error {
	if len(c) == 1 || c[0].jetStream == nil {
		return nil
	}
	_, current, err := c.metaGroup(ctx)
	if err == nil && current < len(c) {
		err = fmt.Errorf("%d of %d members are up to date", current, len(c))
	}
	return err
}

// Leader returns JetStream's meta leader, and fails while there is none.
func (c NATSCluster) Leader(ctx context.Context) (*NATSServer, error) {
	leader, _, err := c.metaGroup(ctx)
	return leader, err
}

// metaGroup finds the member that calls itself the leader, which alone knows how
// many are up to date.
func (c NATSCluster) metaGroup(ctx context.Context) (leader *NATSServer, current int, err error) {
	for _, s := range c {
		var state struct {
			Meta struct {
				Leader   string
				Replicas []struct{ Current, Offline bool }
			} `json:"meta_cluster"`
		}
		if s.Monitor(ctx, "/jsz", &state) != nil || state.Meta.Leader != s.Name() {
			continue
		}
		current = 1
		for _, replica := range state.Meta.Replicas {
			if replica.Current && !replica.Offline {
				current++
			}
		}
		return s, current, nil
	}
	return nil, 0, errors.New("JetStream has no leader")
}

// Close ends every member and removes its data.
func (c NATSCluster) Close() {
	for _, s := range c {
		s.Close()
	}
}
