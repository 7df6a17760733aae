package mats_test

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"gocloud.dev/blob"
	"gocloud.dev/blob/fileblob"

	"github.com/matsgen/matsgen/runtime/blobs"
	"github.com/matsgen/matsgen/runtime/codegen"
	"github.com/matsgen/matsgen/runtime/internal/flow"
	"github.com/matsgen/matsgen/runtime/mats"
)

// A bucket is a blob store in a directory, which a test can take away.
type bucket struct {
	*blobs.Store
	f     *fabric
	files *blob.Bucket
	// away fails every Put and Get. hung holds up each Get until its context ends.
	away, hung atomic.Bool
	// probes counts the empty blobs that were refused.
	probes atomic.Int32
}

func newBucket(f *fabric) *bucket {
	files := must(fileblob.OpenBucket(f.TempDir(), &fileblob.Options{NoTempDir: true}))
	f.Cleanup(func() { f.check(files.Close()) })
	return &bucket{Store: blobs.New(files), f: f, files: files}
}

var errAway = errors.New("the bucket is away")

func (b *bucket) Put(ctx context.Context, data []byte) (string, error) {
	if !b.away.Load() {
		return b.Store.Put(ctx, data)
	}
	if len(data) == 0 {
		b.probes.Add(1)
	}
	return "", errAway
}

func (b *bucket) Get(ctx context.Context, key string) ([]byte, error) {
	if b.hung.Load() {
		<-ctx.Done()
	}
	if b.away.Load() {
		return nil, errAway
	}
	return b.Store.Get(ctx, key)
}

func (b *bucket) count(folder string) int {
	objects, _, err := b.files.ListPage(b.f.ctx, blob.FirstPageToken, 100, &blob.ListOptions{Prefix: folder})
	if errors.Is(err, fs.ErrNotExist) {
		return -1 // a file went while it was being listed
	}
	b.f.check(err)
	return len(objects)
}

func (b *bucket) use(config *mats.Config) { config.Blobs = b }

var largeFile = make([]byte, 256<<10)

// readFile hides the cause of its error, as applications may.
func readFile(ctx context.Context, s *mats.Stage, text string) error {
	if _, err := s.Attachment("file"); err != nil {
		return mats.Refuse(errors.New("no file"))
	}
	return note(ctx, s.Tx(), fmt.Sprint(text, " on attempt ", s.Info().Attempt))
}

func TestLargeAttachmentsTravelAsBlobsThatDeadLettersKeep(t *testing.T) {
	f := localFabric(t)
	store := newBucket(f)
	var mended atomic.Bool
	node := f.node(func(c *mats.Config) { c.Blobs = store })
	reader := hostTerminator(node, "T.read", func(ctx context.Context, s *mats.Stage, text string) error {
		data, err := s.Attachment("file")
		if text == "poison" && !mended.Load() {
			return mats.Refuse(errors.New("not yet"))
		}
		return errors.Join(err, note(ctx, s.Tx(), fmt.Sprint(text, " ", len(data))))
	})
	f.start(node)
	file := mats.Attach("file", make([]byte, 16<<20))
	f.check(errors.Join(reader.Send(f.ctx, "fine", file), reader.Send(f.ctx, "poison", file)))
	f.wantError(node.Transact(f.ctx, func(ctx context.Context, _ mats.Tx) error {
		return errors.Join(reader.Send(ctx, "rolled back", file), errors.New("no"))
	}), "no")
	dead := f.wantDead("T.read", "refused", "1", "not yet")
	f.eventually("two blobs are released", func() bool { return store.count("released/") >= 2 })
	must(store.Prune(f.ctx, time.Now().AddDate(1, 0, 0)))

	mended.Store(true)
	dead.To.Name = "T.read"
	f.publish(dead)
	f.wantNotes("fine 16777216", "poison 16777216")
	f.check(node.Stop(f.ctx))

	// A node that starts more than a day later deletes the last one.
	clock := &jumpingClock{}
	clock.jump(25 * time.Hour)
	f.start(f.node(func(c *mats.Config) { c.Blobs, c.Clock = store, clock }))
	f.eventually("no blob is left", func() bool { return store.count("") == 0 })
}

func TestBlobOutageCostsNoAttemptAndHoldsUpNoOtherMessage(t *testing.T) {
	for _, use := range []string{"read", "hung read", "outcome", "send"} {
		t.Run(use, func(t *testing.T) {
			f := localFabric(t)
			store := newBucket(f)
			node := f.node(store.use)
			oneChance := []mats.HostOption{mats.Concurrency(1), mats.Retry(mats.RetryPolicy{Attempts: 1})}
			if use == "hung read" {
				oneChance = append(oneChance, mats.TimeLimit(3*time.Second))
			}
			reader := hostTerminator(node, "T.read", readFile, oneChance...)
			var once sync.Once
			codegen.HostStages(node, "T.use", noStages{}, oneChance, step("", func(ctx context.Context, f *textFlow, text string) (_ mats.Outcome, err error) {
				once.Do(func() {
					store.away.Store(true)
					store.hung.Store(use == "hung read")
				})
				switch text {
				case "plain":
					err = note(ctx, f.Tx(), text)
				case "outcome":
					if err := f.Attach("file", largeFile); err != nil {
						return mats.Outcome{}, err
					}
					return codegen.GotoOutcome(f.Stage, "T.read", text)
				case "send":
					err = reader.Send(ctx, text, mats.Attach("file", largeFile))
				default:
					err = readFile(ctx, f.Stage, text)
				}
				if err != nil {
					return mats.Outcome{}, err
				}
				return codegen.EndOutcome(f.Stage)
			}))
			f.start(node)
			user := codegen.NewTerminator[string](node, "T.use")
			f.check(user.Send(f.ctx, use, mats.Attach("file", largeFile)))
			f.eventually("the outage is noticed", func() bool { return store.probes.Load() > 0 })
			f.check(user.Send(f.ctx, "plain"))
			f.wantNotes("plain")
			store.hung.Store(false)
			store.away.Store(false)
			f.wantNotes("plain", use+" on attempt 1")
		})
	}
}

func TestMissingBlobIsTheMessagesOwnFault(t *testing.T) {
	f := localFabric(t)
	node, sender := f.node(newBucket(f).use), f.node(newBucket(f).use)
	hostTerminator(node, "T.read", readFile)
	f.start(node, sender)
	f.check(codegen.NewTerminator[string](sender, "T.read").Send(f.ctx, "", mats.Attach("file", largeFile)))
	f.wantDead("T.read", "refused", "1", "no file")
}

func TestRepeatedSendReleasesItsBlob(t *testing.T) {
	f := localFabric(t)
	store := newBucket(f)
	node := f.node(store.use)
	reader := hostTerminator(node, "T.read", readFile)
	f.start(node)
	for range 3 {
		f.check(reader.Send(f.ctx, "once", mats.Attach("file", largeFile), mats.IdempotencyKey("k")))
	}
	f.eventually("all three are released", func() bool { return store.count("released/") == 3 })
	f.wantNotes("once on attempt 1")
}

func TestRepeatedReplyLeavesItsBlobToTheGather(t *testing.T) {
	f := localFabric(t)
	store := newBucket(f)
	node := f.node(store.use)
	hostFunc(node, "T.file", func(_ context.Context, s *mats.Stage, _ string) (string, error) {
		return "", s.Attach("file", largeFile)
	})
	top := hostSteps(node, "T.top",
		step("", func(_ context.Context, f *textFlow, _ string) (mats.Outcome, error) {
			return codegen.GatherOutcome(f.Stage, "All", "T.file", []string{"a", "b"})
		}),
		codegen.GatherStep("All", func(_ noStages, ctx context.Context, f *textFlow, _ []string) (mats.Outcome, error) {
			_, first := f.Attachment("0/file")
			_, second := f.Attachment("1/file")
			if err := errors.Join(first, second, note(ctx, f.Tx(), "joined")); err != nil {
				return mats.Outcome{}, mats.Refuse(err)
			}
			return codegen.EndOutcome(f.Stage)
		}))
	runs := make(chan mats.Verdict, 3)
	node.Intercept(mats.Interceptor{Complete: func(_ context.Context, c *mats.Completion) {
		if c.Stage == "T.top:All" {
			runs <- c.Verdict
		}
	}})
	f.start(node)
	f.check(node.Pause(f.ctx, "T.top:All"))
	f.check(top.Send(f.ctx, ""))
	replies := f.take("T.top:All", 2)
	f.check(node.Resume(f.ctx, "T.top:All"))
	for range 2 {
		f.publish(replies[0])
		receive(f, runs)
	}
	f.check(node.Stop(f.ctx))
	if released := store.count("released/"); released != 0 {
		t.Errorf("%d blobs were released before the join", released)
	}
}

func TestReportHasItsOwnCopyOfItsInputsBlob(t *testing.T) {
	f := localFabric(t)
	b := newBucket(f)
	node := f.node(b.use)
	failing := hostTerminator(node, "T.fail", func(context.Context, *mats.Stage, string) error { return &mats.Failure{Code: "no"} })
	f.start(node)
	f.check(failing.Send(f.ctx, "", mats.Attach("file", largeFile)))
	report := f.wantDead("T.fail", "failure", "0", "no")
	f.check(node.Stop(f.ctx))
	must(b.Prune(f.ctx, time.Now().Add(48*time.Hour)))
	key := must(flow.Decode(report.Body)).Attachments[0].Blob
	if data, err := b.Get(f.ctx, key); len(data) != len(largeFile) || b.count("") != 1 {
		t.Errorf("the report's blob has %d bytes (%v), and the bucket has %d", len(data), err, b.count(""))
	}
}

func TestCallWaitsForTheBucketThatHoldsItsReply(t *testing.T) {
	f := localFabric(t)
	b := newBucket(f)
	callee, caller := f.node(func(c *mats.Config) { c.Blobs = b.Store }), f.node(b.use)
	hostFunc(callee, "T.file", func(_ context.Context, s *mats.Stage, _ string) (string, error) {
		return "", s.Attach("file", largeFile)
	})
	f.start(callee, caller)
	b.away.Store(true)
	var attached map[string][]byte
	var calling sync.WaitGroup
	calling.Go(func() {
		f.wantReply(codegen.NewEndpoint[string, string](caller, "T.file"), "", "", mats.ReplyAttachments(&attached))
	})
	f.eventually("the bucket has been missed", func() bool { return b.probes.Load() > 1 })
	b.away.Store(false)
	if calling.Wait(); len(attached["file"]) != len(largeFile) {
		t.Errorf("the file has %d bytes", len(attached["file"]))
	}
}
