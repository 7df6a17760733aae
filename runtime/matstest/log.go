package matstest

import (
	"context"
	"log/slog"
	"sync"
	"testing"

	"github.com/google/uuid"

	"github.com/matsgen/matsgen/runtime/driver"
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

func (f *Fabric) logger() *slog.Logger {
	return slog.New(slog.NewMultiHandler(slog.NewTextHandler(f.log, nil), completions{f}))
}

// completions hears when a stage's AfterCommit functions are done. A node
// acknowledges the message before that, and only its log tells.
type completions struct{ fabric *Fabric }

func (completions) Enabled(context.Context, slog.Level) bool { return true }
func (c completions) WithAttrs([]slog.Attr) slog.Handler     { return c }
func (c completions) WithGroup(string) slog.Handler          { return c }

func (c completions) Handle(_ context.Context, record slog.Record) error {
	if record.Message != "stage completed" {
		return nil
	}
	var key driver.InboxKey
	for attr := range record.Attrs {
		switch attr.Key {
		case "stage":
			key.Stage = c.fabric.prefix + attr.Value.String()
		case "messageId":
			key.MessageID, _ = attr.Value.Any().(uuid.UUID)
		}
	}
	b := c.fabric.broker
	b.update(func() { delete(b.finishing, key) })
	return nil
}
