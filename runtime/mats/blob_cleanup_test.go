package mats_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/matsgen/matsgen/internal/testserver"
	"github.com/matsgen/matsgen/runtime/codegen"
	"github.com/matsgen/matsgen/runtime/driver"
	"github.com/matsgen/matsgen/runtime/internal/flow"
	"github.com/matsgen/matsgen/runtime/mats"
	"github.com/matsgen/matsgen/runtime/rabbit"
)

var withLargeFile = mats.Attach("file", largeFile)

// A prunedBucket counts the puts and prunes that have ended, and can fail releases alone.
type prunedBucket struct {
	*bucket
	puts, prunes atomic.Int32
	noRelease    atomic.Bool
	refused      atomic.Int32
}

func newPrunedBucket(f *fabric) *prunedBucket { return &prunedBucket{bucket: newBucket(f)} }

func (b *prunedBucket) use(config *mats.Config) { config.Blobs = b }

func (b *prunedBucket) Put(ctx context.Context, data []byte) (string, error) {
	defer b.puts.Add(1)
	return b.bucket.Put(ctx, data)
}

func (b *prunedBucket) Prune(ctx context.Context, before time.Time) (bool, error) {
	defer b.prunes.Add(1)
	return b.bucket.Prune(ctx, before)
}

func (b *prunedBucket) Release(ctx context.Context, key string, now time.Time) error {
	if b.noRelease.Load() {
		b.refused.Add(1)
		return errAway
	}
	return b.bucket.Release(ctx, key, now)
}

// pruneAfter runs a node so many days from now, until it has pruned the bucket.
func (b *prunedBucket) pruneAfter(days int) {
	f, prunes := b.f, b.prunes.Load()
	node := f.node(b.use, newSetClock(time.Now().AddDate(0, 0, days)).use)
	f.start(node)
	f.eventually("the bucket is pruned", func() bool { return b.prunes.Load() > prunes })
	f.check(node.Stop(f.ctx))
}

// wantBlobs passes over the markers of releases, which may be repeated at any time.
func (b *prunedBucket) wantBlobs(want int) {
	b.f.Helper()
	if data, pending := b.count("data/"), b.count("pending/"); data != want || pending != 0 {
		b.f.Errorf("the bucket holds %d blobs and %d pending markers, want %d and none", data, pending, want)
	}
}

// A doubtfulStore loses its connection at the next commit of a message.
type doubtfulStore struct {
	driver.Store
	before, after atomic.Bool
}

type doubtfulTx struct {
	driver.Tx
	store *doubtfulStore
}

func (s *doubtfulStore) Begin(notBefore time.Time) driver.Tx {
	return doubtfulTx{s.Store.Begin(notBefore), s}
}

func (t doubtfulTx) Commit(ctx context.Context, changes driver.Changes, more bool) error {
	if len(changes.Outbox) > 0 && t.store.before.Swap(false) {
		t.Rollback()
		return driver.ErrUnavailable
	}
	err := t.Tx.Commit(ctx, changes, more)
	if err == nil && len(changes.Outbox) > 0 && t.store.after.Swap(false) {
		return driver.ErrUnavailable
	}
	return err
}

func TestBlobsStandOrFallWithTheirSendersTransaction(t *testing.T) {
	onEachStore(t, func(f *fabric) {
		b, store := newPrunedBucket(f), &doubtfulStore{Store: f.store}
		sender := f.node(b.use, func(c *mats.Config) { c.Store = driver.NewDatabase(store) })
		f.start(sender)
		reader := codegen.NewTerminator[string](sender, "T.read")
		transact := func(text string) error {
			return sender.Transact(f.ctx, func(ctx context.Context, _ mats.Tx) error { return reader.Send(ctx, text, withLargeFile) })
		}
		f.check(reader.Send(f.ctx, "queued", withLargeFile))
		f.check(reader.Send(f.ctx, "timer", withLargeFile, mats.After(100*24*time.Hour)))
		store.before.Store(true)
		f.wantError(transact("lost"), "may or may not")
		store.after.Store(true)
		f.wantError(transact("unanswered"), "may or may not")
		for _, text := range []string{"rolled back", "own"} {
			tx := must(f.store.DB().BeginTxx(f.ctx, nil))
			f.check(reader.Send(f.ctx, text, withLargeFile, mats.InTx(tx)))
			f.check(map[string]func() error{"rolled back": tx.Rollback, "own": tx.Commit}[text]())
		}
		f.check(sender.Stop(f.ctx))

		// The service is away for longer than the inbox remembers.
		must(f.store.Prune(f.ctx, time.Now().AddDate(0, 0, 53)))
		b.pruneAfter(60)
		b.wantBlobs(4)
		if records := f.count("mats_inbox"); records != 0 {
			f.Errorf("%d records are left", records)
		}

		receiver := f.node(b.use, newSetClock(time.Now().AddDate(0, 0, 101)).use)
		hostTerminator(receiver, "T.read", readFile)
		f.start(receiver)
		f.wantNotes("queued on attempt 1", "timer on attempt 1", "unanswered on attempt 1", "own on attempt 1")
		f.eventually("all are released", func() bool { return b.count("released/") >= 4 })
		f.check(receiver.Stop(f.ctx))
		b.pruneAfter(103)
		b.wantBlobs(0)
	})
}

func TestBlobOfATransactionThatIsStillOpenIsKept(t *testing.T) {
	onEachStore(t, func(f *fabric) {
		b, clock := newPrunedBucket(f), newSetClock(time.Now().AddDate(0, 0, 2))
		sender := f.node(b.use)
		reader := hostTerminator(sender, "T.read", readFile)
		f.start(sender)
		f.eventually("the bucket is pruned", func() bool { return b.prunes.Load() > 0 })
		tx := must(f.store.DB().BeginTxx(f.ctx, nil))
		f.check(reader.Send(f.ctx, "slow", withLargeFile, mats.InTx(tx)))
		later, started := f.node(b.use, clock.use), make(chan error, 1)
		go func() { started <- later.Start(f.ctx) }()
		if !strings.HasSuffix(f.Name(), "sqlite") { // whose one writer is taken, so that no node starts
			f.eventually("the doubt is logged", func() bool { return strings.Contains(f.logs.String(), "cannot tell whether") })
		}
		f.check(tx.Commit())
		f.check(receive(f, started))
		f.wantNotes("slow on attempt 1")
	})
}

func TestTransactionDoesNotCommitBlobsThatMayHaveBeenDeleted(t *testing.T) {
	f := localFabric(t)
	clock := newSetClock(time.Now())
	node := f.node(newBucket(f).use, clock.use)
	f.start(node)
	f.wantError(node.Transact(f.ctx, func(ctx context.Context, _ mats.Tx) error {
		defer clock.set(time.Now().AddDate(0, 0, 1))
		return codegen.NewTerminator[string](node, "T.read").Send(ctx, "", withLargeFile)
	}), "open for so long")
}

func TestOnlyTheSendersDatabaseJudgesAPendingBlob(t *testing.T) {
	f := localFabric(t)
	b := newPrunedBucket(f)
	sender := f.node(b.use)
	f.start(sender)
	tx := must(f.store.DB().BeginTxx(f.ctx, nil))
	f.check(codegen.NewTerminator[string](sender, "T.read").Send(f.ctx, "", withLargeFile, mats.InTx(tx)))
	f.check(errors.Join(tx.Commit(), sender.Stop(f.ctx)))
	other := stores["sqlite"](t)
	t.Cleanup(func() { f.check(other.Close()) })
	f.store = driver.StoreOf(other)
	if b.pruneAfter(30); b.count("data/") != 1 {
		t.Error("the blob is gone")
	}
}

func TestReceiverWithoutBlobsHasThemReleasedButNotThatOfItsReport(t *testing.T) {
	f := localFabric(t)
	b := newPrunedBucket(f)
	sender, receiver := f.node(b.use), f.node()
	hostNoter(receiver, "T.note")
	hostTerminator(receiver, "T.fail", func(context.Context, *mats.Stage, string) error { return &mats.Failure{Code: "no"} })
	storeless := f.node(withoutStore)
	hostTerminator(storeless, "T.drop", func(context.Context, *mats.Stage, string) error { return nil }, mats.AtLeastOnce())
	f.start(sender)
	f.check(codegen.NewTerminator[string](sender, "T.fail").Send(f.ctx, "", withLargeFile))
	failing := f.take("T.fail", 1)[0]
	f.publish(failing, failing)
	f.start(receiver, storeless)
	for _, id := range []string{"T.note", "T.note", "T.drop"} {
		f.check(codegen.NewTerminator[string](sender, id).Send(f.ctx, "", withLargeFile, mats.IdempotencyKey("k")))
	}
	report := must(flow.Decode(f.wantDead("T.fail", "failure", "0", "no").Body))
	f.eventually("three are released", func() bool { return b.count("released/") >= 3 })
	f.check(errors.Join(receiver.Stop(f.ctx), sender.Stop(f.ctx)))
	b.pruneAfter(2)
	b.wantBlobs(1)
	must(b.Get(f.ctx, report.Attachments[0].Blob))
}

func TestReleaseWaitsForTheBucket(t *testing.T) {
	f := localFabric(t)
	b := newPrunedBucket(f)
	node := f.node(b.use)
	reader := hostTerminator(node, "T.read", readFile)
	f.start(node)
	b.noRelease.Store(true)
	f.check(reader.Send(f.ctx, "", withLargeFile))
	f.eventually("the release has failed", func() bool { return b.refused.Load() > 0 })
	f.check(node.Stop(f.ctx))

	b.noRelease.Store(false)
	next := f.node(b.use, newSetClock(time.Now().Add(time.Hour)).use)
	f.start(next)
	f.eventually("it is released", func() bool { return b.count("released/") > 0 && f.count("mats_outbox") == 0 })
	f.check(next.Stop(f.ctx))
	b.pruneAfter(2)
	b.wantBlobs(0)
}

func TestReleaseAtTheEndOfAWaitSurvivesALostCommitAnswer(t *testing.T) {
	f := localFabric(t)
	b, store := newPrunedBucket(f), &doubtfulStore{Store: f.store}
	node := f.node(b.use, func(c *mats.Config) { c.Store = driver.NewDatabase(store) })
	hostFunc(node, "T.file", func(_ context.Context, s *mats.Stage, _ string) (string, error) {
		return "", s.Attach("file", largeFile)
	})
	done := hostNoter(node, "T.done")
	top := hostSteps(node, "T.top",
		step("", func(_ context.Context, f *textFlow, _ string) (mats.Outcome, error) {
			return codegen.GatherOutcome(f.Stage, "All", "T.file", []string{"a", "b"})
		}),
		codegen.GatherStep("All", func(_ noStages, ctx context.Context, f *textFlow, _ []string) (mats.Outcome, error) {
			store.after.Store(true)
			if err := done.Send(ctx, "joined"); err != nil {
				return mats.Outcome{}, err
			}
			return codegen.EndOutcome(f.Stage)
		}))
	f.start(node)
	f.check(top.Send(f.ctx, ""))
	f.wantNotes("joined")
	f.check(node.Stop(f.ctx))
	next := f.node(b.use, newSetClock(time.Now().Add(time.Hour)).use)
	f.start(next)
	f.eventually("both are released", func() bool { return b.count("released/") >= 2 && f.count("mats_outbox") == 0 })
	f.check(next.Stop(f.ctx))
	b.pruneAfter(2)
	b.wantBlobs(0)
}

func TestBlobOfAReplyGoesAlthoughItsCallerHas(t *testing.T) {
	f := localFabric(t)
	b := newPrunedBucket(f)
	callee, caller := f.node(b.use), f.node(b.use)
	hostFunc(callee, "T.file", func(ctx context.Context, s *mats.Stage, _ string) (string, error) {
		return "", errors.Join(caller.Stop(f.ctx), s.Attach("file", largeFile), note(ctx, s.Tx(), "replied"))
	})
	f.start(callee, caller)
	_, err := codegen.NewEndpoint[string, string](caller, "T.file").Call(f.ctx, "")
	f.wantError(err, "not running")
	f.wantNotes("replied")
	f.check(callee.Stop(f.ctx))
	if b.pruneAfter(6); b.count("data/") != 1 {
		t.Error("the blob is gone early")
	}
	b.pruneAfter(8)
	b.wantBlobs(0)
}

func TestSendThatNeverReachesTheBrokerLeavesNoBlob(t *testing.T) {
	f := serverFabric(t)
	b := newPrunedBucket(f)
	proxy, address := behindProxy(t, testserver.Rabbit(t).URL())
	sender := f.node(b.use, withoutStore, func(c *mats.Config) { c.Broker = rabbit.New(address) })
	f.start(sender)
	proxy.Refuse(true)
	proxy.Cut()
	f.wantHealth(sender, "rabbitmq")
	ctx, cancel := context.WithCancel(f.ctx)
	failed := make(chan error, 1)
	go func() { failed <- codegen.NewTerminator[string](sender, "T.read").Send(ctx, "", withLargeFile) }()
	f.eventually("the blob is stored", func() bool { return b.puts.Load() == 1 })
	cancel()
	f.wantError(receive(f, failed), "canceled")
	f.eventually("it is released", func() bool { return b.count("released/") == 1 })
}

func TestQueueOfReleasedBlobsPassesOverWhatIsNoKey(t *testing.T) {
	f := localFabric(t)
	b := newPrunedBucket(f)
	var keys []string
	for i := range 2 {
		keys = append(keys, fmt.Sprint("../", i), must(b.Put(f.ctx, largeFile)))
	}
	queue := driver.Queue{Name: flow.ReleasedBlobsQueue}
	f.publish(driver.Message{To: queue, Body: []byte("?")}, driver.Message{To: queue, Body: flow.EncodeReleasedBlobs(keys)})
	f.start(f.node(b.use))
	f.eventually("no blob is left", func() bool {
		_, err := b.Store.Prune(f.ctx, time.Now().Add(time.Hour))
		return err == nil && b.count("") == 0
	})
}
