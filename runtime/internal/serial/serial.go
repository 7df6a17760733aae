// Package serial runs functions one after another, on a goroutine that exists only while
// there are some. An idle socket then costs no stack for them.
package serial

import "sync"

// A Queue is ready to use, and safe for concurrent use.
type Queue struct {
	mu      sync.Mutex
	tasks   []func()
	running bool
}

// Add has task run after those that were added before. It refuses if limit are waiting.
func (q *Queue) Add(limit int, task func()) (added bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if len(q.tasks) >= limit {
		return false
	}
	q.tasks = append(q.tasks, task)
	if !q.running {
		q.running = true
		go q.run()
	}
	return true
}

func (q *Queue) run() {
	for task := q.next(); task != nil; task = q.next() {
		task()
	}
}

func (q *Queue) next() (task func()) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if len(q.tasks) == 0 {
		q.tasks, q.running = nil, false
		return nil
	}
	task, q.tasks[0] = q.tasks[0], nil
	q.tasks = q.tasks[1:]
	return task
}
