package monitor

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/matsgen/matsgen/runtime/admin"
	"github.com/matsgen/matsgen/runtime/monitor/internal/display"
)

// keyAlertTime is the pause between two looks for blocked keys, each of which holds the boxes that it reads.
const keyAlertTime = 10 * time.Second

// keyTime is how much longer a page of letters waits to hear of their keys. It does not have
// the browser ask again, which would clear what the reader has ticked or typed.
const keyTime = 2 * time.Second

var errKeysLate = errors.New("no replica answered in time")

// withKeys returns an endpoint's letters with the states of their keys, or without them after an
// error. They are copies, since pages share the letters of an index.
func (m *Monitor) withKeys(ctx context.Context, endpoint string, letters []admin.Letter) ([]admin.Letter, error) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), keyTime)
	defer cancel()
	letters = slices.Clone(letters)
	err := m.client.ReadKeys(ctx, endpoint, letters)
	if err != nil && ctx.Err() != nil {
		err = errKeysLate
	}
	return letters, err
}

// readKeys is withKeys for all the letters that a page shows.
func (m *Monitor) readKeys(ctx context.Context, p *boxPage) {
	var letters []admin.Letter
	for _, c := range p.Causes {
		for _, l := range c.Shown {
			letters = append(letters, *l)
		}
	}
	letters, p.KeysErr = m.withKeys(ctx, p.Box.Endpoint, letters)
	for i, c := range p.Causes {
		p.Causes[i].Shown = make([]*admin.Letter, len(c.Shown))
		for j := range c.Shown {
			p.Causes[i].Shown[j], letters = &letters[0], letters[1:]
		}
	}
}

// blockedKeys returns alerts that name no key, since everyone may see the overview.
func (s *surveyor) blockedKeys(ctx context.Context) ([]admin.Alert, error) {
	alerts := s.client.KeyAlerts(ctx, s.queues.get(ctx, pageTime).Value)
	for i, a := range alerts {
		if a.Kind == admin.AlertBlockedKeys {
			alerts[i].Text = display.Count(a.Messages, "request waits/requests wait") + " behind dead or muted letters. Reissuing or deleting a letter frees its key."
		}
	}
	return alerts, nil
}
