package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strings"

	"github.com/matsgen/matsgen/internal/chaos/workload"
	"github.com/matsgen/matsgen/runtime/mats"
)

// An attemptLog names a file with a line for each attempt that a healthy message
// has used. All replicas append to it, so a line outlasts a kill.
type attemptLog string

// interceptor fills the log. A message is healthy unless its stage failed on purpose.
func (l attemptLog) interceptor() (mats.Interceptor, error) {
	file, err := os.OpenFile(string(l), os.O_CREATE|os.O_APPEND|os.O_WRONLY, 0o600)
	return mats.Interceptor{Complete: func(_ context.Context, c *mats.Completion) {
		// Only the text of a stage's error gets here.
		if c.Verdict != mats.Retried && c.Verdict != mats.DeadLettered || c.Err.Error() == workload.ErrOnPurpose.Error() {
			return
		}
		if _, err := fmt.Fprintf(file, "%s used attempt %d: %.300q\n", c.Stage, c.Attempt, c.Err); err != nil {
			fmt.Fprintln(os.Stderr, "replica:", err)
			os.Exit(1)
		}
	}}, err
}

func (l attemptLog) read() ([]string, error) {
	text, err := os.ReadFile(string(l))
	return slices.Collect(strings.Lines(string(text))), err
}

// falseFailures is sabotage. It stands for a runtime that blames a message for its own trouble.
var falseFailures = mats.Interceptor{Handle: func(ctx context.Context, s *mats.Stage, next func(context.Context) error) error {
	if s.Info().Attempt == 1 && rand.IntN(50) == 0 {
		return errors.New("not the message's fault")
	}
	return next(ctx)
}}
