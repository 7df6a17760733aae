package testserver

import (
	"context"
	"fmt"
	"slices"
)

// RabbitCluster is the nodes of a private RabbitMQ cluster. Kill and restart
// them one by one, but close them together.
type RabbitCluster []*RabbitServer

// StartRabbitCluster starts that many nodes and joins them. The context bounds
// the start only; the cluster runs until Close.
func StartRabbitCluster(ctx context.Context, nodes int, options ...RabbitOption) (RabbitCluster, error) {
	first, err := StartRabbit(ctx, options...)
	if err != nil {
		return nil, err
	}
	c := RabbitCluster{first}
	for len(c) < nodes {
		if err := c.grow(ctx, options); err != nil {
			c.Close()
			return nil, fmt.Errorf("add a node to the cluster: %w", err)
		}
	}
	return c, nil
}

// grow joins by command, since peer discovery differs between versions.
func (c *RabbitCluster) grow(ctx context.Context, options []RabbitOption) error {
	first := (*c)[0]
	node, err := startRabbit(ctx, first, options)
	if err != nil {
		return err
	}
	*c = append(*c, node)
	for _, command := range [][]string{{"stop_app"}, {"join_cluster", first.Name()}, {"start_app"}} {
		if _, err := node.Ctl(ctx, command...); err != nil {
			return err
		}
	}
	return nil
}

// Close ends every node and removes its data.
func (c RabbitCluster) Close() {
	for _, node := range slices.Backward(c) {
		node.Close()
	}
}
