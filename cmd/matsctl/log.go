package main

import (
	"io"
	"log/slog"

	"github.com/matsgen/matsgen/runtime/printable"
)

// logger is for the commands that change something. It writes to stderr.
func (s *session) logger() *slog.Logger {
	if s.json {
		return slog.New(slog.NewJSONHandler(logWriter{s.stderr}, nil))
	}
	return slog.New(slog.NewTextHandler(logWriter{s.stderr}, nil))
}

// A logWriter escapes what slog lets through, and writes over a meter.
type logWriter struct{ out io.Writer }

func (w logWriter) Write(record []byte) (int, error) {
	text := printable.Escape(string(record), "\n", printable.JSON)
	if isTerminal(w.out) {
		text = clearLine + text
	}
	if _, err := io.WriteString(w.out, text); err != nil {
		return 0, err
	}
	return len(record), nil
}
