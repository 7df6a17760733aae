package monitor

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/matsgen/matsgen/runtime/admin"
	"github.com/matsgen/matsgen/runtime/mats"
)

// maxTroubles bounds each kind, so that none pushes another out of sight.
const maxTroubles = 6

// A trouble is a line of "Needs attention". One with no Subject stands for those of
// its kind that are left out.
type trouble struct {
	// Level is the CSS class: bad or warn.
	Level, Kind         string
	Subject, Link, Text string
	size                int
}

func troubles(f fabric) []trouble {
	var abandoned, orphans, dead, sick, stalled, paused []trouble
	for _, e := range f.endpoints {
		if e.Dead > 0 {
			dead = append(dead, trouble{"bad", "Dead letters", e.ID, boxLink("dead", e.Box()), count(e.Dead, "message") + " could not be handled.", e.Dead})
		}
		for _, s := range e.Stages {
			switch {
			case s.Paused > 0:
				text := fmt.Sprintf("Paused on %d of %s.", s.Paused, count(len(s.Hosts), "replica"))
				if s.Depth > 0 {
					text += " " + count(s.Depth, "message waits/messages wait") + "."
				}
				paused = append(paused, trouble{"warn", "Paused", s.ID, endpointLink(e.ID), text, s.Depth})
			case s.Abandoned():
				text := count(s.Unattended, "message waits/messages wait") + ", and no replica is taking any. Is its service running?"
				if e.Unhosted {
					text += " None hosts it; if it was removed for good, retire it on its page."
				}
				abandoned = append(abandoned, trouble{"bad", "No consumer", s.ID, endpointLink(e.ID), text, s.Unattended})
			case s.Stalled():
				text := count(s.Depth, "message waits/messages wait") + ", and none was finished in the last few seconds. Is its database away, or its work slow?"
				stalled = append(stalled, trouble{"warn", "Not moving", s.ID, endpointLink(e.ID), text, s.Depth})
			}
		}
	}
	for _, q := range f.others {
		if q.Kind == admin.QueueOrphan {
			text := count(q.Depth(), "retry/retries") + " fell due for a queue that had been deleted, and will stay here until moved."
			orphans = append(orphans, trouble{"bad", "Orphaned retries", q.Name, "", text, q.Depth()})
		}
	}
	for _, d := range f.replicas {
		if d.Trouble != "" {
			sick = append(sick, trouble{"bad", "Unhealthy", d.App + " on " + d.Replica, "", d.Trouble, 0})
		}
	}

	var all []trouble
	for _, kind := range [][]trouble{abandoned, orphans, sick, stuckDestinations(f.replicas), dead, stalled, paused} {
		slices.SortStableFunc(kind, func(a, b trouble) int { return cmp.Compare(b.size, a.size) })
		shown := firstOf(kind, maxTroubles)
		all = append(all, shown.Items...)
		if shown.Omitted > 0 {
			all = append(all, trouble{Level: kind[0].Level, Kind: kind[0].Kind, Text: "and " + number(shown.Omitted) + " more"})
		}
	}
	return all
}

// stuckDestinations has one line for each, however many replicas report it.
func stuckDestinations(replicas []mats.Description) (stuck []trouble) {
	seen := map[string]bool{}
	for _, d := range replicas {
		for _, to := range d.Stuck {
			if !seen[to.Name] {
				seen[to.Name] = true
				stuck = append(stuck, trouble{"bad", "Stuck destination", to.Name, "", "The broker does not take what " + d.App + " sends there: " + to.Cause, 0})
			}
		}
	}
	return stuck
}
