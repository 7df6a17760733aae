package workload

import (
	"context"
	"encoding/base64"
	"errors"
	"hash/crc32"
	"math/rand/v2"
	"time"

	"github.com/matsgen/matsgen/runtime/mats"
)

const (
	// reviewTime is how long the slow stage takes.
	reviewTime = 2 * time.Second
	// reviewBacklog is about how many flows are kept waiting for it.
	reviewBacklog = 100
	// largestDocument is in random bytes, which compression cannot shrink.
	largestDocument = 2 << 20
)

// Dossier is work for the slow stage. Some are large.
//
//mats:request Clearing.review
type Dossier struct {
	Flow     string `json:"flow"`
	Ticket   string `json:"ticket"`
	Document string `json:"document"`
	Checksum uint32 `json:"checksum"`
}

// Ping asks whether the nodes of the slow stage still answer.
//
//mats:request Clearing.probe
//mats:reply Clearing.probe
type Ping struct{}

// hostSlowAndQuick hosts the slow stage, and beside it the probe that must not suffer for it.
func hostSlowAndQuick(node *mats.Node, hurry <-chan struct{}) {
	teller := NewTellerClient(node)
	HostReview(node, func(ctx context.Context, s *mats.Stage, d Dossier) error {
		if crc32.ChecksumIEEE([]byte(d.Document)) != d.Checksum {
			return mats.Refuse(errors.New("the document has changed on its way"))
		}
		select {
		case <-time.After(reviewTime):
		case <-hurry:
		case <-ctx.Done():
			return ctx.Err()
		}
		e := take(d.Flow, d.Ticket)
		if err := teller.Note.Send(ctx, Note{Flow: d.Flow, Ticket: e.give()}); err != nil {
			return err
		}
		return e.record(ctx, s)
	})
	HostProbe(node, func(ctx context.Context, s *mats.Stage, p Ping) (Ping, error) {
		_, err := s.Tx().ExecContext(ctx, `SELECT 1`)
		return p, err
	})
}

// KeepBacklog keeps flows waiting for the slow stage until ctx ends.
func (l *Load) KeepBacklog(ctx context.Context) {
	repeat(ctx, 250*time.Millisecond, func() (more bool, err error) {
		var waiting int
		// Only these flows move no money.
		if err := l.db.GetContext(ctx, &waiting, `SELECT count(*) FROM pending WHERE cents = 0`); err != nil || waiting >= reviewBacklog {
			return false, err
		}
		return true, attempt(ctx, l.startReview, Payment{Flow: randomID(), Ticket: randomID()})
	})
}

func (l *Load) startReview(ctx context.Context, p Payment) error {
	d := Dossier{Flow: p.Flow, Ticket: p.Ticket}
	size := "small"
	if oneIn(16) {
		document := make([]byte, largestDocument/8+rand.IntN(largestDocument*7/8))
		_, _ = rand.NewChaCha8([32]byte{}).Read(document) // never fails
		d.Document, size = base64.StdEncoding.EncodeToString(document), "large"
	}
	d.Checksum = crc32.ChecksumIEEE([]byte(d.Document))
	return l.node.Transact(ctx, func(ctx context.Context, tx mats.Tx) error {
		if err := open(ctx, tx, size+" review", p, nil); err != nil {
			return err
		}
		return NewClearingClient(l.node).Review.Send(ctx, d, mats.TraceID(p.Flow))
	})
}
