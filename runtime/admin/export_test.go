package admin

import "time"

// SetGrace is for a test that a stalled machine must not cut off.
func (c *Client) SetGrace(grace time.Duration) { c.grace = grace }
