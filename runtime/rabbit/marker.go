package rabbit

import (
	"context"
	"fmt"
)

func (c *conn) Mark(ctx context.Context, name string) error {
	return c.withSession(ctx, func(ctx context.Context, s *session) error {
		return s.withChannel(ctx, markerLayout(c.prefix, name).declareExchange)
	})
}

func (c *conn) Marked(ctx context.Context, name string) (marked bool, err error) {
	err = c.withSession(ctx, func(ctx context.Context, s *session) error {
		err := s.withChannel(ctx, markerLayout(c.prefix, name).findExchange)
		if marked = err == nil; notFound(err) {
			return nil
		}
		return err
	})
	return marked, err
}

func (c *conn) Namespace() string { return fmt.Sprintf("RabbitMQ virtual host %q", c.vhost) }
