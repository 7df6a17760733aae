package mats

import (
	"fmt"
	"time"

	"github.com/matsgen/matsgen/runtime/internal/engine"
)

// Hold lets a resume come before its flow. If no flow awaits the key yet, the resume is kept
// for d and returns nil, and the flow that then awaits the key goes on at once. One that nobody
// claims is logged, and counted in [Description.Unclaimed].
//
// The resume gives [ErrNotWaiting] while another is held for the key, and for 7 days after one
// has reached a flow, even if the key is awaited again. So a repeat never reaches a later wait.
// Nor is a resume held in the 7 days after the key's wait has timed out or been cancelled.
//
// Only a generated Resume function takes this option.
func Hold(d time.Duration) SendOption {
	return engine.SendFunc(func(s *engine.Send) error {
		if s.Kind != engine.ByResume {
			return fmt.Errorf("Hold(%v) is for Resume", d)
		}
		if s.Hold = engine.Millis(d); d <= 0 {
			return fmt.Errorf("Hold(%v) must be positive", d)
		}
		return nil
	})
}
