package worker

// Yield is for a call of Handle that has only its commit left. It has another worker begin the
// next message, and reports whether it did. The caller no longer counts toward the concurrency,
// and must call Rejoin. A pool with one worker keeps its order, and one with batches has no need.
func (p *Pool) Yield() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.load.concurrency == 1 || p.load.batch > 1 || p.yielded >= p.load.concurrency || !p.active() {
		return false
	}
	p.yielded++
	p.freeWorker()
	if p.workers < p.load.concurrency+p.yielded {
		p.workers++
		p.group.Go(p.work)
	}
	p.wake.Signal()
	return true
}

// Rejoin has the caller count as a worker again. If it is to run the stage once more, it first waits
// for a free place, ahead of the messages that have yet to begin.
func (p *Pool) Rejoin(runsAgain bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if runsAgain {
		for p.rejoining++; p.load.freeWorkers() == 0; {
			p.freed.Wait()
		}
		p.rejoining--
	}
	p.yielded--
	p.load.busy++
}

func (p *Pool) freeWorker() {
	if p.load.busy--; p.rejoining > 0 {
		p.freed.Broadcast()
	}
}
