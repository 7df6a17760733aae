package main

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/exec"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/matsgen/matsgen/internal/testserver"
)

// A peer is a server that replicas connect to.
type peer int

const (
	toBroker peer = iota
	toDatabase
	peers
)

// A replica is one place in a service, filled by one process after another.
type replica struct {
	name    string
	config  replicaConfig
	log     string
	proxies [peers][]*testserver.Proxy
	commit  []byte      // how its COMMIT looks on the wire
	abort   func(error) // called if the process ends unasked

	// afflicted is held while a fault or a deploy lasts, and so guards process.
	afflicted sync.Mutex
	process   *process
}

type process struct {
	cmd    *exec.Cmd
	stdin  io.Writer
	status atomic.Pointer[status] // nil until the node has started
	doomed atomic.Bool
	done   chan struct{}
	err    error // set before done is closed
}

func (r *replica) start() error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	config, err := json.Marshal(r.config)
	if err != nil {
		return err
	}
	log, err := os.OpenFile(r.log, os.O_CREATE|os.O_APPEND|os.O_WRONLY, 0o600)
	if err != nil {
		return err
	}
	defer log.Close()
	fmt.Fprintln(log, time.Now().Format("2006/01/02 15:04:05"), "starting a process")

	p := &process{cmd: exec.Command(self), done: make(chan struct{})}
	// A race must end the process at once, or a later kill would hide it.
	p.cmd.Env = append(os.Environ(), replicaVariable+"="+string(config), "GORACE=halt_on_error=1 atexit_sleep_ms=0")
	p.cmd.Stderr = log
	if p.stdin, err = p.cmd.StdinPipe(); err != nil {
		return err
	}
	stdout, err := p.cmd.StdoutPipe()
	if err != nil {
		return err
	}
	if err := p.cmd.Start(); err != nil {
		return err
	}
	r.process = p
	go r.follow(p, json.NewDecoder(stdout))
	return nil
}

func (r *replica) follow(p *process, statuses *json.Decoder) {
	defer close(p.done)
	for s := new(status); statuses.Decode(s) == nil; s = new(status) {
		p.status.Store(s)
	}
	p.err = p.cmd.Wait()
	if !p.doomed.Load() {
		r.abort(fmt.Errorf("%s ended by itself (%s); see %s", r.name, p.cmd.ProcessState, r.log))
	}
}

func (r *replica) awaitStarted(ctx context.Context) error {
	return await(ctx, r.name+" to start", waitLimit, func(context.Context) error {
		if r.process.status.Load() == nil {
			return errNotYet
		}
		return nil
	})
}

// connected reports whether a fault would meet a running node with connections
// to both servers.
func (r *replica) connected() bool {
	for _, proxies := range r.proxies {
		connections := 0
		for _, proxy := range proxies {
			connections += proxy.Connections()
		}
		if connections == 0 {
			return false
		}
	}
	return r.process.status.Load() != nil
}

func (p *process) signal(s syscall.Signal) {
	p.doomed.Store(true)
	_ = p.cmd.Process.Signal(s) // fails only if it has ended
}

func (r *replica) kill() {
	if r.process != nil {
		r.process.signal(syscall.SIGKILL)
		<-r.process.done
	}
}

// terminate asks the process to stop, and fails unless it does so cleanly.
func (r *replica) terminate() error {
	r.process.signal(syscall.SIGTERM)
	return r.awaitCleanEnd()
}

// replace stops the process gracefully, and returns once its successor is at work.
func (r *replica) replace(ctx context.Context) error {
	r.afflicted.Lock()
	defer r.afflicted.Unlock()
	// A process that has only just been started cannot take a signal yet.
	if err := r.awaitStarted(ctx); err != nil {
		return err
	}
	if err := r.terminate(); err != nil {
		return err
	}
	if err := r.start(); err != nil {
		return err
	}
	return r.awaitStarted(ctx)
}

func (r *replica) awaitCleanEnd() error {
	p := r.process
	// Go answers SIGQUIT with its stacks, which show in the log where it hung.
	defer time.AfterFunc(time.Minute, func() { p.signal(syscall.SIGQUIT) }).Stop()
	<-p.done
	if p.err != nil {
		return fmt.Errorf("%s did not stop cleanly: %w; see %s", r.name, p.err, r.log)
	}
	return nil
}
