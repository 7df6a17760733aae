package socket

import (
	"sync"
	"time"

	"github.com/coder/websocket"

	"github.com/matsgen/matsgen/runtime/socket/internal/peer"
)

const pollPeriod = time.Second

// sockets are the authenticated ones of a bridge. While there are any, it polls for them, and
// watches for the node's stop. So a bridge has nothing to close.
type sockets struct {
	perUser int
	poll    func()
	running func() bool

	mu sync.Mutex
	// byUser is nil unless watch is running.
	byUser map[string]map[*peer.Peer]struct{}
}

// add refuses a user who has too many.
func (s *sockets) add(user string, p *peer.Peer) (added bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.byUser == nil {
		s.byUser = map[string]map[*peer.Peer]struct{}{}
		go s.watch()
	}
	if len(s.byUser[user]) >= s.perUser {
		return false
	}
	if s.byUser[user] == nil {
		s.byUser[user] = map[*peer.Peer]struct{}{}
	}
	s.byUser[user][p] = struct{}{}
	return true
}

func (s *sockets) remove(user string, p *peer.Peer) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if delete(s.byUser[user], p); len(s.byUser[user]) == 0 {
		delete(s.byUser, user)
	}
}

func (s *sockets) watch() {
	for time.Sleep(pollPeriod); !s.endIfEmpty(); time.Sleep(pollPeriod) {
		if s.running() {
			s.poll()
		} else {
			s.closeAll()
		}
	}
}

func (s *sockets) endIfEmpty() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.byUser) == 0 {
		s.byUser = nil
	}
	return s.byUser == nil
}

func (s *sockets) closeAll() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, peers := range s.byUser {
		for p := range peers {
			p.Close(websocket.StatusGoingAway, "the replica is stopping")
		}
	}
}
