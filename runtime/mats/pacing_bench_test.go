package mats_test

import (
	"context"
	"crypto/rand"
	"errors"
	"net/http"
	"net/http/httptest"
	"sync"
	"testing"
	"time"

	"github.com/matsgen/matsgen/internal/testserver"
	"github.com/matsgen/matsgen/runtime/mats"
	"github.com/matsgen/matsgen/runtime/postgres"
	"github.com/matsgen/matsgen/runtime/rabbit"
)

// A window refuses a call that would be one too many in any period.
type window struct {
	limit int
	per   time.Duration

	mu       sync.Mutex
	accepted []time.Time
	refused  int
}

func (w *window) accept() bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	now := time.Now()
	if i := len(w.accepted) - w.limit; i >= 0 && now.Sub(w.accepted[i]) < w.per {
		w.refused++
		return false
	}
	w.accepted = append(w.accepted, now)
	return true
}

func (w *window) counts() (accepted, refused int) {
	w.mu.Lock()
	defer w.mu.Unlock()
	return len(w.accepted), w.refused
}

// BenchmarkRateLimit has three replicas call a provider that refuses what is over the limit. An
// operation is the whole backlog, from the first send to the last call.
func BenchmarkRateLimit(b *testing.B) {
	b.Run("200 at 5 a second", func(b *testing.B) { benchmarkRateLimit(b, 200, 5) })
	b.Run("5000 at 500 a second", func(b *testing.B) { benchmarkRateLimit(b, 5000, 500) })
}

func benchmarkRateLimit(b *testing.B, requests, perSecond int) {
	calls := &window{limit: perSecond, per: time.Second}
	provider := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		if !calls.accept() {
			w.WriteHeader(http.StatusTooManyRequests)
		}
	}))
	defer provider.Close()
	call := func(ctx context.Context, _ *mats.Stage, _ string) error {
		response, err := provider.Client().Do(must(http.NewRequestWithContext(ctx, http.MethodPost, provider.URL, nil)))
		if err != nil {
			return err
		}
		defer response.Body.Close()
		if response.StatusCode != http.StatusOK {
			return errors.New(response.Status)
		}
		return nil
	}

	database, prefix := testserver.Postgres(b), rand.Text()[:8]+"."
	var client mats.Terminator[string]
	for range 3 {
		store := must(postgres.Open(database))
		node := must(mats.New(mats.Config{App: "bench", Broker: rabbit.New(testserver.Rabbit(b).URL()), Store: store, Prefix: prefix}))
		b.Cleanup(func() { _, _ = node.Stop(context.Background()), store.Close() })
		client = hostTerminator(node, "T.call", call, mats.RateLimit(perSecond, time.Second))
		if err := node.Start(b.Context()); err != nil {
			b.Fatal(err)
		}
	}

	sent, accepted, refused := 0, 0, 0
	for b.Loop() {
		for range requests {
			if err := client.Send(b.Context(), ""); err != nil {
				b.Fatal(err)
			}
		}
		for sent += requests; accepted < sent && refused == 0; time.Sleep(10 * time.Millisecond) {
			accepted, refused = calls.counts()
		}
	}
	if refused > 0 {
		b.Errorf("the provider refused a call, after accepting %d", accepted)
	}
}
