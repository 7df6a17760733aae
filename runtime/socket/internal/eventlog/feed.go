package eventlog

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/jmoiron/sqlx"
)

// A Feed is one replica's copy of a log's latest events, each decoded once. Readers take them at
// their own pace, so nothing is queued for a slow one. It is safe for concurrent use.
type Feed[Value any] struct {
	db     *sqlx.DB
	log    Log
	decode func(body []byte) Value

	reading sync.Mutex // lets one goroutine at a time read the log
	readAt  time.Time  // when the latest reading that succeeded began

	mu      sync.RWMutex
	window  window[Value]
	readers map[*func()]struct{}
}

// NewFeed returns the feed of a log. It reads nothing until it has a reader.
func NewFeed[Value any](db *sqlx.DB, log Log, decode func(body []byte) Value) *Feed[Value] {
	return &Feed[Value]{db: db, log: log, decode: decode, readers: map[*func()]struct{}{}}
}

// Watch has wake called whenever there are new events, until stop. It must not block.
func (f *Feed[Value]) Watch(wake func()) (stop func()) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.readers[&wake] = struct{}{}
	return func() {
		f.mu.Lock()
		defer f.mu.Unlock()
		delete(f.readers, &wake)
	}
}

// Open returns where a reader begins: at its cursor, or at the end if that is empty or not
// in the window. The last is a gap.
func (f *Feed[Value]) Open(ctx context.Context, cursor string) (at string, gap bool, err error) {
	// The cursor may come from a replica that is ahead of this one.
	if err := f.refresh(ctx); err != nil {
		return "", false, err
	}
	_, at, gap = f.Next(cursor, 0)
	return at, gap && cursor != "", nil
}

// Next returns up to limit events that follow a cursor, and the cursor after them. If the
// window has moved past the cursor, it reports a gap, and returns the cursor of the end.
func (f *Feed[Value]) Next(cursor string, limit int) (_ []Entry[Value], next string, gap bool) {
	f.mu.RLock()
	defer f.mu.RUnlock()
	entries, known := f.window.after(cursor, limit)
	if len(entries) > 0 {
		return entries, entries[len(entries)-1].ID, false
	}
	if _, end := f.window.head(); !known && end != "" { // An empty window is about to be filled.
		return nil, end, true
	}
	return nil, cursor, false
}

// Follow reads the log's new events, unless there are no readers or the feed has the one
// numbered seq. With 0, it reads in any case.
func (f *Feed[Value]) Follow(ctx context.Context, seq int64) error {
	f.mu.RLock()
	head, _ := f.window.head()
	wanted := len(f.readers) > 0 && (seq == 0 || seq > head)
	f.mu.RUnlock()
	if !wanted {
		return nil
	}
	return f.refresh(ctx)
}

// refresh reads the log's new events. Those who call it during one reading share the next.
func (f *Feed[Value]) refresh(ctx context.Context) error {
	asked := time.Now()
	f.reading.Lock()
	defer f.reading.Unlock()
	if f.readAt.After(asked) {
		return nil
	}
	began := time.Now()
	_, before := f.window.head() // Only this goroutine changes the window.
	err := f.read(ctx)
	if err == nil {
		f.readAt = began
	}
	if _, after := f.window.head(); after != before {
		f.wake()
	}
	return err
}

func (f *Feed[Value]) read(ctx context.Context) error {
	seq, err := f.resumeAt(ctx)
	if err != nil {
		return err
	}
	rows, err := f.db.QueryContext(ctx, f.db.Rebind(`SELECT seq, id, body FROM mats_socket_events WHERE log = ? AND seq > ? ORDER BY seq`), string(f.log), seq)
	if err != nil {
		return err
	}
	defer rows.Close()
	for rows.Next() {
		var e Entry[Value]
		var body []byte
		if err := rows.Scan(&e.seq, &e.ID, &body); err != nil {
			return err
		}
		if e.size = len(body); e.seq > 0 {
			e.Value = f.decode(body)
		}
		f.mu.Lock()
		f.window.add(e)
		f.mu.Unlock()
	}
	if _, cursor := f.window.head(); cursor == "" && rows.Err() == nil {
		return errors.New("the log of events is empty, and its first row cannot be written")
	}
	return rows.Err()
}

// resumeAt returns the number after which to read. If the log lacks the window's last event, as
// after a long time without readers or the restore of a backup, the window begins anew.
func (f *Feed[Value]) resumeAt(ctx context.Context) (seq int64, err error) {
	seq, cursor := f.window.head()
	var found int
	err = f.db.GetContext(ctx, &found, f.db.Rebind(`SELECT count(*) FROM mats_socket_events WHERE log = ? AND seq = ? AND id = ?`), string(f.log), seq, cursor)
	if err != nil || found > 0 {
		return seq, err
	}
	if seq, err = f.log.last(ctx, f.db); err != nil {
		return 0, err
	}
	if seq == 0 {
		_ = f.log.begin(ctx, f.db) // It fails if another has been first. If none has, read finds no row.
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	f.window = window[Value]{}
	return seq - MaxEvents - 1, nil
}

func (f *Feed[Value]) wake() {
	f.mu.RLock()
	defer f.mu.RUnlock()
	for wake := range f.readers {
		(*wake)()
	}
}
