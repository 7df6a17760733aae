package monitor

import (
	"fmt"
	"net/http"
)

// An Action is something that a person does to an endpoint.
type Action string

// Read shows an endpoint's dead letters, and so what its messages hold. The next
// four move them, and three control its stages. Retire deletes its queues with their
// messages, and so needs Delete as well.
const (
	Read           Action = "read"
	Reissue        Action = "reissue"
	Mute           Action = "mute"
	Unmute         Action = "unmute"
	Delete         Action = "delete"
	Pause          Action = "pause"
	Resume         Action = "resume"
	SetConcurrency Action = "concurrency"
	Retire         Action = "retire"
)

// An Authorizer says who made a request, for the logs, and whether they may take an
// action on an endpoint. It is also asked which buttons to show, so it should be
// quick and have no effects.
type Authorizer func(r *http.Request, action Action, endpoint string) (who string, ok bool)

func (m *Monitor) ask(r *http.Request, action Action, endpoint string) (who string, ok bool) {
	if m.authorize == nil {
		return "", action == Read
	}
	return m.authorize(r, action, endpoint)
}

// permit returns who may take the action, or else logs the refusal.
func (m *Monitor) permit(r *http.Request, action Action, endpoint string) (who string, err error) {
	who, ok := m.ask(r, action, endpoint)
	if ok {
		return who, nil
	}
	m.logger.Warn("action refused", "action", string(action), "endpoint", endpoint, "by", who, "from", r.RemoteAddr)
	if m.authorize == nil {
		return "", refusal{http.StatusForbidden, "This monitor is read-only. To make changes, give it a Config.Authorize, or run matsctl monitor without -read-only."}
	}
	return "", refusal{http.StatusForbidden, fmt.Sprintf("You lack the permission %q for %s. Ask whoever runs this monitor.", action, endpoint)}
}

// permissions say which buttons a page shows.
type permissions struct {
	Reissue, Mute, Unmute, Delete bool
	Pause, Resume, SetConcurrency bool
	Retire                        bool
}

func (m *Monitor) permissions(r *http.Request, endpoint string) permissions {
	may := func(action Action) bool {
		_, ok := m.ask(r, action, endpoint)
		return ok
	}
	return permissions{may(Reissue), may(Mute), may(Unmute), may(Delete), may(Pause), may(Resume), may(SetConcurrency), may(Retire) && may(Delete)}
}

func (p permissions) Move() bool    { return p.Reissue || p.Mute || p.Unmute || p.Delete }
func (p permissions) Control() bool { return p.Pause || p.Resume || p.SetConcurrency }
