package main

import (
	"context"
	"fmt"
	"strings"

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
}

func (*natsBroker) name() string { return "nats" }

func (*natsBroker) driver(urls []string) driver.Administrable {
	return nats.New(strings.Join(urls, ","))
}

func (b *natsBroker) start(ctx context.Context) (err error) {
	b.members, err = testserver.StartNATSCluster(ctx, b.size, testserver.NATSConfig(natsConfig))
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
		if q.DepthUnknown && !holdsCommands(q.Name) {
			return nil, fmt.Errorf("the depth of %s is unknown", q.Name)
		}
		depths[q.Name] = q.Ready + q.Unacked
	}
	return depths, nil
}
