package drivertest

import (
	"bytes"
	"context"
	"errors"
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/matsgen/matsgen/runtime/driver"
)

// AdminCapabilities are the optional features of a [driver.Admin].
type AdminCapabilities struct {
	// Listing says that Queues works. Without it, Queues fails with [driver.ErrNoListing].
	Listing bool
	// Rates says that the listing has rates. Without them, it sets RatesOff.
	Rates bool
	// Browsing says that Browse takes no turn. Without it, Browse is as exclusive as Open.
	Browsing bool
}

// Admin checks that broker keeps the contract of [driver.Admin]. The subtests run
// in parallel, each under its own prefix, and leave their queues behind. Those of a
// capability that the broker lacks are skipped.
func Admin(t *testing.T, broker driver.Administrable, statsURL string, has AdminCapabilities) {
	// Each waits more for its new queue than it works, so -parallel would be too few.
	var tests sync.WaitGroup
	defer tests.Wait()
	for name, test := range subtests[*adminRig](adminSuite{}) {
		tests.Go(func() {
			t.Run(name, func(t *testing.T) {
				c := ConnectBroker(t, broker)
				admin, err := broker.Admin(driver.Client{Name: "test", Prefix: c.Prefix}, statsURL)
				c.must("admin", err)
				test(t, &adminRig{c, admin, has})
			})
		})
	}
}

// Each method of adminSuite is a subtest.
type adminSuite struct{}

var letters = driver.Queue{Name: "Order.place~dead"}

type adminRig struct {
	*BrokerClient
	admin driver.Admin
	has   AdminCapabilities
}

// fill sends n messages, and returns their ids.
func (r *adminRig) fill(n int) []string {
	r.t.Helper()
	ids := brokerIDs(n)
	r.Send(letters, ids...)
	return ids
}

func (r *adminRig) exists() bool {
	r.t.Helper()
	found, err := r.admin.Exists(r.patience(), letters.Name)
	r.must("exists", err)
	return found
}

func (r *adminRig) open() driver.Reader {
	r.t.Helper()
	return r.inTurn(r.admin.Open)
}

// browse waits for its turn only if the broker may make it.
func (r *adminRig) browse() driver.Reader {
	r.t.Helper()
	if r.has.Browsing {
		return r.atOnce(r.admin.Browse)
	}
	return r.inTurn(r.admin.Browse)
}

type opener = func(context.Context, string) (driver.Reader, error)

func (r *adminRig) atOnce(open opener) driver.Reader {
	r.t.Helper()
	reader, err := open(r.patience(), letters.Name)
	r.must("open", err)
	r.t.Cleanup(func() { _ = reader.Close(context.Background()) })
	return reader
}

func (r *adminRig) inTurn(open opener) driver.Reader {
	r.t.Helper()
	return r.atOnce(func(ctx context.Context, queue string) (driver.Reader, error) {
		reader, err := open(ctx, queue)
		for errors.Is(err, driver.ErrBusy) && ctx.Err() == nil {
			time.Sleep(rand.N(20 * time.Millisecond))
			reader, err = open(ctx, queue)
		}
		return reader, err
	})
}

// read takes up to n messages, removes those that drop picks, and closes the reader.
func (r *adminRig) read(reader driver.Reader, n int, drop func(id string) bool) (ids []string) {
	r.t.Helper()
	for len(ids) < n {
		batch, err := reader.Next(r.patience(), n-len(ids))
		r.must("next", err)
		if len(batch) == 0 {
			break
		}
		var dropped []int
		for i, m := range batch {
			if ids = append(ids, m.ID); drop != nil && drop(m.ID) {
				dropped = append(dropped, i)
			}
		}
		if drop != nil {
			r.must("remove", reader.Remove(r.patience(), dropped))
		}
	}
	r.must("close", reader.Close(r.patience()))
	return ids
}

// expect reads up to n messages, and wants these.
func (r *adminRig) expect(n int, want []string) {
	r.t.Helper()
	r.expectOf(r.open(), n, want)
}

func (r *adminRig) expectOf(reader driver.Reader, n int, want []string) {
	r.t.Helper()
	if got := r.read(reader, n, nil); !slices.Equal(got, want) {
		same := 0
		for same < min(len(got), len(want)) && got[same] == want[same] {
			same++
		}
		r.t.Fatalf("read %d messages, want %d; from place %d got %.5s, want %.5s", len(got), len(want), same, got[same:min(len(got), same+5)], want[same:min(len(want), same+5)])
	}
}

func (adminSuite) MessageIsReadIntact(t *testing.T, r *adminRig) {
	sent := driver.Message{To: letters, ID: "\x1b[2J", Headers: map[string]string{"mats-error": "a\nb"}, Body: []byte{0, 0xff}}
	r.must("publish", Await(t, r.Post(sent)))
	for _, open := range []func() driver.Reader{r.open, r.browse, r.open} {
		reader := open()
		got, err := reader.Next(r.patience(), 10)
		r.must("next", err)
		if len(got) != 1 || reader.Len() != 1 || got[0].ID != sent.ID || !maps.Equal(got[0].Headers, sent.Headers) || !bytes.Equal(got[0].Body, sent.Body) {
			t.Fatalf("read %+v of %d, want %+v", got, reader.Len(), sent)
		}
		r.must("close", reader.Close(r.patience()))
	}
}

func (adminSuite) DeletedQueueIsGone(t *testing.T, r *adminRig) {
	r.fill(3)
	for _, want := range []int{3, 0} {
		messages, err := r.admin.Delete(r.patience(), letters.Name)
		r.must("delete", err)
		if exists := r.exists(); messages != want || exists {
			t.Fatalf("deleted %d messages, want %d; the queue exists: %t", messages, want, exists)
		}
	}
}

func (adminSuite) MissingQueueStaysMissing(t *testing.T, r *adminRig) {
	r.expect(10, nil)
	r.expectOf(r.browse(), 10, nil)
	if r.exists() {
		t.Fatal("reading created the queue")
	}
	r.must("declare", r.Declare(r.patience(), []driver.Queue{letters}, nil))
	r.expect(10, nil)
	if !r.exists() {
		t.Fatal("a declared queue does not exist")
	}
}

func (adminSuite) ReadingKeepsTheOrder(_ *testing.T, r *adminRig) {
	ids := r.fill(4500) // more than a broker may hand one consumer
	for range 3 {
		r.expect(100, ids[:100])
	}
	for range 2 {
		r.expect(len(ids)+1, ids)
	}
}

func (adminSuite) ManyLooksLoseNothing(_ *testing.T, r *adminRig) {
	ids := r.fill(40)
	for range 25 {
		r.expect(50, ids)
	}
}

func (adminSuite) RemovesOnlyTheChosen(_ *testing.T, r *adminRig) {
	ids := r.fill(1500)
	odd := func(id string) bool { return id[len(id)-1]%2 == 1 }
	r.read(r.open(), len(ids), odd)
	r.expect(len(ids), slices.DeleteFunc(ids, odd))
	r.read(r.open(), len(ids), func(id string) bool { return id != "1498" })
	r.expect(len(ids), []string{"1498"})
}

func (adminSuite) LaterMessagesAreNotRead(t *testing.T, r *adminRig) {
	ids := r.fill(3)
	reader := r.open()
	r.Send(letters, "later")
	if got := r.read(reader, 10, nil); !slices.Equal(got, ids) {
		t.Fatalf("read %v, want %v", got, ids)
	}
	r.expect(10, append(ids, "later"))
}

func (adminSuite) SecondReaderIsTurnedAway(t *testing.T, r *adminRig) {
	ids := r.fill(5)
	first := r.open()
	for {
		if _, err := r.admin.Open(r.patience(), letters.Name); !errors.Is(err, driver.ErrBusy) {
			t.Fatalf("a second Open gave %v, want ErrBusy", err)
		}
		batch, err := first.Next(r.patience(), 2)
		if r.must("next", err); len(batch) == 0 {
			break
		}
	}
	r.must("close", first.Close(r.patience()))
	r.expect(10, ids)
}

func (adminSuite) ConsumedQueueIsBusy(t *testing.T, r *adminRig) {
	r.fill(1)
	deliveries, _ := r.Listen(letters, 2)
	Await(t, deliveries).Ack()
	if _, err := r.admin.Open(r.patience(), letters.Name); !errors.Is(err, driver.ErrBusy) {
		t.Fatalf("Open gave %v, want ErrBusy", err)
	}
}

func (adminSuite) BrowsingLeavesEverything(_ *testing.T, r *adminRig) {
	ids := r.fill(30)
	reader := r.browse()
	r.Send(letters, "later")
	r.expectOf(reader, 50, ids)
	r.expect(50, append(ids, "later"))
}

func (adminSuite) BrowsersTakeTurnsOnlyIfTheyMust(t *testing.T, r *adminRig) {
	ids := r.fill(5)
	first := r.browse()
	_, err := first.Next(r.patience(), 2)
	r.must("next", err)
	if !r.has.Browsing {
		for _, open := range []opener{r.admin.Open, r.admin.Browse} {
			if _, err := open(r.patience(), letters.Name); !errors.Is(err, driver.ErrBusy) {
				t.Fatalf("a second reader gave %v, want ErrBusy", err)
			}
		}
		return
	}
	holder := r.atOnce(r.admin.Open)
	held, err := holder.Next(r.patience(), 2)
	if r.must("next", err); len(held) == 0 || held[0].ID != ids[0] {
		t.Fatalf("beside a browser, Open read %+v", held)
	}
	r.expectOf(r.browse(), 10, ids)
}

func (adminSuite) BrowserOutlastsRemovals(t *testing.T, r *adminRig) {
	skipUnless(t, r.has.Browsing, "Browsing")
	ids := r.fill(6)
	browser := r.browse()
	r.read(r.open(), 10, func(id string) bool { return id != ids[1] && id != ids[3] })
	r.Send(letters, "later")
	// It may have fetched some before they went.
	got := r.read(browser, 10, nil)
	if !slices.Contains(got, ids[1]) || !slices.Contains(got, ids[3]) || slices.Contains(got, "later") || browser.Len() != len(got) {
		t.Fatalf("read %v, and Len is %d; want %s and %s among them, none later, and their number", got, browser.Len(), ids[1], ids[3])
	}
}

func (adminSuite) RacingReadersSeeEverything(t *testing.T, r *adminRig) {
	ids := r.fill(50)
	slices.Sort(ids)
	var readers sync.WaitGroup
	defer readers.Wait()
	for range 3 {
		readers.Go(func() {
			t.Run("reader", func(t *testing.T) {
				client := *r.BrokerClient
				client.t = t
				r := &adminRig{&client, r.admin, r.has}
				for range 3 {
					if got := slices.Sorted(slices.Values(r.read(r.open(), 100, nil))); !slices.Equal(got, ids) {
						t.Errorf("saw %d messages, want all %d", len(got), len(ids))
					}
				}
			})
		})
	}
}

func (adminSuite) LargeMessagesComeInFew(t *testing.T, r *adminRig) {
	const bound = 50 << 20
	large := min(5<<20, r.Limits().BodySize)
	ids := r.fill(1) // a small one first, to mislead
	body := make([]byte, large)
	for i := range bound/large + 1 {
		ids = append(ids, "large"+strconv.Itoa(i))
		r.must("publish", Await(t, r.Post(driver.Message{To: letters, ID: ids[len(ids)-1], Body: body})))
	}
	reader := r.open()
	var got []string
	for len(got) < len(ids) {
		batch, err := reader.Next(r.patience(), len(ids))
		if r.must("next", err); len(batch) == 0 || len(batch)*large > bound {
			t.Fatalf("after %v came a batch of %d", got, len(batch))
		}
		for _, m := range batch {
			got = append(got, m.ID)
		}
	}
	if !slices.Equal(got, ids) {
		t.Fatalf("read %v, want %v", got, ids)
	}
}

func (adminSuite) QueuesHaveTheirFigures(t *testing.T, r *adminRig) {
	skipUnless(t, r.has.Listing, "Listing")
	other := ConnectBroker(t, r.broker)
	other.Listen(driver.Queue{Name: "other", Kind: driver.Private}, 1)
	r.fill(5)
	deliveries, _ := r.Listen(letters, 2)
	Await(t, deliveries)
	Await(t, deliveries)
	r.awaitFigures(func(s driver.QueueStats) bool {
		return s.Name == letters.Name && s.Ready == 3 && s.Unacked == 2 && s.Consumers == 1
	})
}

func (adminSuite) MessagesOfAGoneConsumerCountAsReady(t *testing.T, r *adminRig) {
	skipUnless(t, r.has.Listing, "Listing")
	r.fill(3)
	deliveries, _ := r.Listen(letters, 2)
	Await(t, deliveries)
	Await(t, deliveries)
	r.must("close", r.Close(r.patience()))
	r.awaitFigures(func(s driver.QueueStats) bool { return s.Ready == 3 && s.Unacked == 0 && s.Consumers == 0 })
}

func (adminSuite) QueuesHaveTheirRates(t *testing.T, r *adminRig) {
	skipUnless(t, r.has.Rates, "Rates")
	deliveries, _ := r.Listen(letters, 1)
	r.awaitFigures(func(s driver.QueueStats) bool {
		r.Send(letters, "more")
		Await(t, deliveries).Ack()
		return s.InRate > 0 && s.OutRate > 0
	})
}

func (adminSuite) MissingCapabilityIsStated(t *testing.T, r *adminRig) {
	if !r.has.Listing {
		if _, err := r.admin.Queues(r.patience()); !errors.Is(err, driver.ErrNoListing) {
			t.Errorf("a broker without Listing gave %v, want ErrNoListing", err)
		}
		return
	}
	r.Listen(letters, 1)
	r.awaitFigures(func(s driver.QueueStats) bool { return !s.UsageUnknown && s.RatesOff != r.has.Rates })
}

// awaitFigures polls until there is one queue, with the right figures.
func (r *adminRig) awaitFigures(right func(driver.QueueStats) bool) {
	r.t.Helper()
	for ctx := r.patience(); ; time.Sleep(50 * time.Millisecond) {
		stats, err := r.admin.Queues(ctx)
		if err != nil || ctx.Err() != nil {
			r.t.Fatalf("the figures never came right: %+v, %v", stats, err)
		}
		if len(stats) == 1 && right(stats[0]) {
			return
		}
	}
}
