package testserver

import (
	"context"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"syscall"
	"time"
)

// startTimeout is generous because test packages start servers side by side.
const startTimeout = 3 * time.Minute

// process is a program that cannot outlive this one: it runs in the process
// group of a watcher, which signals the group.
type process struct {
	cmd     *exec.Cmd
	watcher *watcher
	output  output
	done    chan struct{} // closed when it and all children that share its output are gone
	err     error         // set before done is closed
}

// start runs a program in the sandbox. The named signal is what stops it.
func (b *sandbox) start(signal, program string, args ...string) (*process, error) {
	w, err := watch(`kill -s "$1" 0`, signal)
	if err != nil {
		return nil, err
	}
	p := &process{cmd: exec.Command(program, args...), watcher: w, done: make(chan struct{})}
	p.cmd.Dir, p.cmd.Env = b.dir, b.env
	p.cmd.Stdout, p.cmd.Stderr = &p.output, &p.output
	p.cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pgid: w.shell.Process.Pid, Credential: b.user}
	// Holding the janitor's pipe keeps the directory until its last writer is dead.
	p.cmd.ExtraFiles = []*os.File{b.janitor.pipe}
	if err := p.cmd.Start(); err != nil {
		w.fire()
		return nil, err
	}
	go func() {
		p.err = p.cmd.Wait()
		close(p.done)
	}()
	return p, nil
}

// run runs a program in the sandbox to its end and returns its output.
func (b *sandbox) run(ctx context.Context, program string, args ...string) (string, error) {
	p, err := b.start("KILL", program, args...)
	if err != nil {
		return "", err
	}
	select {
	case <-p.done:
		err = p.err
	case <-ctx.Done():
		err = ctx.Err()
	}
	p.stop()
	if err != nil {
		err = p.failure(err)
	}
	return p.output.String(), err
}

// stop ends the process and waits for it. A nil process is already stopped.
func (p *process) stop() {
	if p != nil {
		p.watcher.fire()
		<-p.done
	}
}

func (p *process) running() bool {
	if p == nil {
		return false
	}
	select {
	case <-p.done:
		return false
	default:
		return true
	}
}

// await polls until ready succeeds, and stops the process if it never does.
func (p *process) await(ctx context.Context, ready func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	for {
		err := ready(ctx)
		if err == nil {
			return nil
		}
		select {
		case <-time.After(25 * time.Millisecond):
			continue
		case <-p.done:
			err = fmt.Errorf("ended while starting (%s)", p.cmd.ProcessState)
		case <-ctx.Done():
			err = fmt.Errorf("%w while starting: %w", ctx.Err(), err)
		}
		p.stop()
		return p.failure(err)
	}
}

func (p *process) failure(err error) error {
	return fmt.Errorf("%s: %w\n%s", filepath.Base(p.cmd.Path), err, p.output.String())
}

// listening is ready once the port takes connections.
func (p port) listening(ctx context.Context) error {
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", p.addr())
	if err != nil {
		return err
	}
	return conn.Close()
}

// output keeps at least the last outputLimit bytes that a process wrote.
type output struct {
	mu   sync.Mutex
	text []byte
}

const outputLimit = 1 << 20

func (o *output) Write(b []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if len(o.text) > 2*outputLimit {
		o.text = o.text[len(o.text)-outputLimit:]
	}
	o.text = append(o.text, b...)
	return len(b), nil
}

func (o *output) String() string {
	o.mu.Lock()
	defer o.mu.Unlock()
	return string(o.text)
}
