package memory

import "context"

func (c *conn) Mark(_ context.Context, name string) error {
	c.broker.markers.Store(c.prefix+name, true)
	return nil
}

func (c *conn) Marked(_ context.Context, name string) (bool, error) {
	_, marked := c.broker.markers.Load(c.prefix + name)
	return marked, nil
}

func (*conn) Namespace() string { return "in memory" }
