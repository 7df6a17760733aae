package main

import (
	"testing"

	"github.com/matsgen/matsgen/internal/testserver"
)

func TestDemoOnNATS(t *testing.T) {
	t.Parallel()
	checkDemo(t, "-nats", testserver.NATS(t).URL())
}
