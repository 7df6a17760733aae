package mats

import (
	"context"
	"fmt"
	"time"
)

// MaxParkedCount is where [Node.Parked] stops counting a stage's flows, to spare the database.
const MaxParkedCount = 100_000

// Parked sums up what waits in the database to go on at one stage: flows in a timeout, a gather
// or an await, keyed flows, requests that wait for their key, and held resumes.
type Parked struct {
	Stage string
	Flows int
	// Oldest is the longest that one of them has been in its present activity.
	Oldest time.Duration
}

// Parked has an entry for each stage that the node hosts. It reads the database, so replicas
// give the same figures. A node without a store returns none.
func (n *Node) Parked(ctx context.Context) ([]Parked, error) {
	counts, err := n.engine().CountParked(ctx, MaxParkedCount)
	if err != nil {
		return nil, fmt.Errorf("mats: %w", err)
	}
	parked := make([]Parked, len(counts))
	for i, count := range counts {
		parked[i] = Parked(count)
	}
	return parked, nil
}
