package ratelimit

import "time"

// A lease is the permits that one replica has, and what it has done with them. The lock of
// its Limiter guards it.
type lease struct {
	// permits are unused, and valid up to until. Workers have reserved some, and wait for others.
	permits, reserved, wanted int
	until                     time.Time
	// unreported are the runs that the record does not have yet.
	unreported entry
}

// valid returns how many permits can be used now.
func (l *lease) valid(now time.Time) int {
	if now.After(l.until) {
		return 0
	}
	return l.permits
}

func (l *lease) free(now time.Time) int { return max(0, l.valid(now)-l.reserved) }

func (l *lease) use(now time.Time, reserved bool) bool {
	if reserved {
		l.reserved--
	}
	if l.valid(now) == 0 || !reserved && l.free(now) == 0 {
		return false
	}
	l.permits--
	l.unreported = entry{l.unreported.Count + 1, max(l.unreported.At, now.UnixMilli())}
	return true
}

// renew follows a write to the record, which has reported some runs and leased permits anew.
// The runs that began during the write come out of those.
func (l *lease) renew(reported int, leased entry) {
	l.unreported.Count -= reported
	l.permits, l.until = max(0, leased.Count-l.unreported.Count), time.UnixMilli(leased.At)
}
