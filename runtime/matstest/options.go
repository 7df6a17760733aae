package matstest

import (
	"time"

	"github.com/matsgen/matsgen/runtime/driver"
)

// An Option adjusts a [Fabric].
type Option func(*Fabric)

// Rerun rolls back the first run of every stage at its commit, as a deadlock
// would, so that whatever it does outside its transaction happens twice. It uses
// up no attempts. Fakes, and runs that keep no record, as under
// mats.AtLeastOnce, are left alone.
func Rerun() Option { return func(f *Fabric) { f.rerun = true } }

// RetryDelays makes every retry wait for [Fabric.Advance]. Without it, a
// message's first ten retries come at once, and only later ones wait.
func RetryDelays() Option { return func(f *Fabric) { f.broker.promptRetries = 0 } }

// StartAt sets the clock. The default is 2030-01-01 00:00 UTC.
func StartAt(t time.Time) Option { return func(f *Fabric) { f.clock.now = t } }

// Patience sets how much real time the fabric has to settle, or to stop. The
// default is 30 seconds.
func Patience(d time.Duration) Option { return func(f *Fabric) { f.patience = d } }

// MaxMessageSize has the fabric's broker take no message of more bytes, so that a test meets the
// limit of a real broker that takes less than 15 MiB.
func MaxMessageSize(bytes int) Option { return func(f *Fabric) { f.broker.maxMessageSize = bytes } }

// A NodeOption adjusts a node of a [Fabric].
type NodeOption func(*nodeSettings)

type nodeSettings struct {
	store  driver.Store
	blobs  driver.Blobs
	schema []string
}

// Schema runs SQL on the app's database as the node is made.
func Schema(statements ...string) NodeOption {
	return func(s *nodeSettings) { s.schema = append(s.schema, statements...) }
}

// Store gives the app's first node a database in place of the temporary one. The
// fabric does not close it. Each fabric has a prefix of its own, so it never sees
// the timers and waits that other tests left there.
func Store(store driver.Database) NodeOption {
	return func(s *nodeSettings) { s.store = driver.StoreOf(store) }
}

// Blobs sets the node's mats.Config.Blobs.
func Blobs(blobs driver.Blobs) NodeOption { return func(s *nodeSettings) { s.blobs = blobs } }
