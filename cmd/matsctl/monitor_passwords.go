package main

import (
	"context"
	"crypto/sha256"
	"crypto/subtle"
	"strings"
	"sync"

	"golang.org/x/crypto/bcrypt"
	"golang.org/x/sync/semaphore"
)

// passwords checks users' passwords, on one core at most.
type passwords struct {
	users map[string]credential
	// decoys has a hash of each cost that is in use.
	decoys  map[int][]byte
	hashing *semaphore.Weighted
	compare func(hash, password []byte) error

	mu sync.Mutex
	// known has the digest of each user's password, once that is known without bcrypt.
	known map[string][sha256.Size]byte
}

func newPasswords(users map[string]credential) *passwords {
	p := &passwords{
		users: users, decoys: map[int][]byte{}, known: map[string][sha256.Size]byte{},
		hashing: semaphore.NewWeighted(1), compare: bcrypt.CompareHashAndPassword,
	}
	for name, c := range users {
		if c.hash == nil {
			p.known[name] = sha256.Sum256([]byte(c.password))
		} else {
			p.decoys[c.cost] = c.hash
		}
	}
	return p
}

// check returns an error only if ctx ends first. A wrong password costs one hash of
// each cost whatever the name, so the time does not tell who is a user.
func (p *passwords) check(ctx context.Context, name, password string) (right bool, err error) {
	user := p.users[name]
	if user.hash == nil {
		password = strings.TrimSpace(password) // as it was in the file
	}
	digest := sha256.Sum256([]byte(password))
	p.mu.Lock()
	known := p.known[name]
	p.mu.Unlock()
	if subtle.ConstantTimeCompare(known[:], digest[:]) == 1 {
		return true, nil
	}

	if err := p.hashing.Acquire(ctx, 1); err != nil {
		return false, err
	}
	defer p.hashing.Release(1)
	if user.hash != nil && p.compare(user.hash, []byte(password)) == nil {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.known[name] = digest
		return true, nil
	}
	for cost, decoy := range p.decoys {
		if cost != user.cost {
			_ = p.compare(decoy, []byte(password)) // only the time that it takes matters
		}
	}
	return false, nil
}
