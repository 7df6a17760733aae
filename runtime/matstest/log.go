package matstest

import (
	"log/slog"
	"sync"
	"testing"
)

// testLog writes to a test until it ends. An abandoned stage may log later.
type testLog struct {
	mu sync.Mutex
	t  testing.TB
}

func (l *testLog) Write(line []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.t == nil {
		return len(line), nil
	}
	return l.t.Output().Write(line)
}

func (l *testLog) close() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.t = nil
}

func (f *Fabric) logger() *slog.Logger { return slog.New(slog.NewTextHandler(f.log, nil)) }
