package tenancy

import (
	"context"
	"errors"
	"log/slog"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/matsgen/matsgen/runtime/internal/outage"
)

type database struct {
	mu    sync.Mutex
	value string
	due   time.Time
}

func (d *database) Settings(context.Context, string, string) (map[string]string, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	return map[string]string{setting: d.value}, nil
}

func (d *database) SwapSetting(_ context.Context, _, _, old, value string) (bool, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.value != old {
		return false, nil
	}
	d.value = value
	return true, nil
}

func (d *database) NextDue(context.Context, string) (time.Time, error) { return d.due, nil }

type broker struct {
	namespace string
	markers   sync.Map
}

func (b *broker) Mark(_ context.Context, name string) error {
	b.markers.Store(name, true)
	return nil
}

func (b *broker) Marked(_ context.Context, name string) (bool, error) {
	_, marked := b.markers.Load(name)
	return marked, nil
}

func (b *broker) Namespace() string { return b.namespace }

func (d *database) join(t *testing.T, b *broker) (*Tenant, error) {
	tenant := &Tenant{Store: d, Broker: b, Prefix: "mats.", Trouble: outage.NewTracker(slog.New(slog.DiscardHandler), "prefix")}
	return tenant, tenant.Join(t.Context())
}

func (d *database) mustJoin(t *testing.T, b *broker) *Tenant {
	t.Helper()
	tenant, err := d.join(t, b)
	if err != nil {
		t.Fatal(err)
	}
	return tenant
}

func TestRunningSystemRefusesAnotherBrokerButNotItsOwnWhenEmptied(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d, own := &database{}, &broker{}
		running := d.mustJoin(t, own)
		go running.Watch(t.Context())
		d.mustJoin(t, own).Leave(t.Context())
		if _, err := d.join(t, &broker{}); !errors.Is(err, ErrTaken) {
			t.Errorf("a node on another broker got %v", err)
		}
		own.markers.Clear()
		d.mustJoin(t, own)
		if err := running.Trouble.Err(); err != nil {
			t.Error(err)
		}
	})
}

func TestOfTwoSystemsThatStartTogetherOneIsRefused(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d, brokers, results := &database{}, []*broker{{}, {}}, make(chan error)
		for i := range 6 {
			go func() {
				tenant, err := d.join(t, brokers[i%2])
				if results <- err; err == nil {
					tenant.Watch(t.Context())
				}
			}()
		}
		refused := 0
		for range 6 {
			if errors.Is(<-results, ErrTaken) {
				refused++
			}
		}
		if refused != 3 {
			t.Errorf("%d of 6 nodes were refused", refused)
		}
	})
}

func TestNewBrokerIsTakenAtOnceAfterAStopAndLaterAfterAKill(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d, began := &database{due: time.Now()}, time.Now()
		d.mustJoin(t, &broker{}).Leave(t.Context())
		d.mustJoin(t, &broker{})
		if waited := time.Since(began); waited > 0 {
			t.Errorf("it waited %v", waited)
		}
		d.mustJoin(t, &broker{})
	})
}

func TestStoppedSystemKeepsItsTimersFromAnotherNamespace(t *testing.T) {
	d := &database{due: time.Now()}
	d.mustJoin(t, &broker{namespace: "staging"}).Leave(t.Context())
	if _, err := d.join(t, &broker{namespace: "test"}); !errors.Is(err, ErrTaken) || !strings.Contains(err.Error(), "staging") {
		t.Errorf("got %v", err)
	}
	d.due = time.Time{}
	d.mustJoin(t, &broker{namespace: "test"})
}

func TestNodeThatMissedItsChallengeReportsTheOtherSystem(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d := &database{}
		cutOff := d.mustJoin(t, &broker{})
		ctx, stopIntruder := context.WithCancel(t.Context())
		go d.mustJoin(t, &broker{}).Watch(ctx)
		go cutOff.Watch(t.Context())
		time.Sleep(answerTime)
		if err := cutOff.Trouble.Err(); !errors.Is(err, ErrTaken) {
			t.Errorf("beside the other system, it reports %v", err)
		}
		stopIntruder()
		time.Sleep(2 * answerTime)
		if err := cutOff.Trouble.Err(); err != nil {
			t.Errorf("on its own again, it reports %v", err)
		}
	})
}
