package testserver

import (
	"errors"
	"os"
	"os/exec"
	"syscall"
)

// sandbox is what a server keeps across restarts: its directory and ports.
type sandbox struct {
	dir     string
	ports   []port
	env     []string            // the whole environment, so the caller's settings cannot leak in
	user    *syscall.Credential // nil for the current user
	janitor *watcher
}

// newSandbox makes a directory under parent and reserves ports.
func newSandbox(parent, name string, ports int) (*sandbox, error) {
	dir, err := os.MkdirTemp(parent, "matsgen-"+name+"-")
	if err != nil {
		return nil, err
	}
	janitor, err := watch(`rm -rf "$1"`, dir)
	if err != nil {
		return nil, errors.Join(err, os.Remove(dir))
	}
	box := &sandbox{dir: dir, janitor: janitor, env: []string{"HOME=" + dir}}
	for range ports {
		p, err := reservePort()
		if err != nil {
			box.close()
			return nil, err
		}
		box.ports = append(box.ports, p)
	}
	return box, nil
}

// close removes the sandbox. Its processes must have been stopped.
func (b *sandbox) close() {
	b.janitor.fire()
	for _, p := range b.ports {
		p.lock.Close()
	}
}

// watcher is a shell that runs a command once every writer of its pipe is
// gone. Unlike a deferred call, that also happens when this program is killed.
type watcher struct {
	shell *exec.Cmd
	pipe  *os.File
}

func watch(command, arg string) (*watcher, error) {
	r, w, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer r.Close()
	shell := exec.Command("/bin/sh", "-c", "trap '' HUP INT QUIT TERM; read _; "+command, "testserver", arg)
	shell.Stdin = r
	// Its own group keeps it clear of a signal sent to this program's group.
	shell.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	if err := shell.Start(); err != nil {
		w.Close()
		return nil, err
	}
	return &watcher{shell: shell, pipe: w}, nil
}

// fire lets the command run and waits for it. Later calls do nothing.
func (w *watcher) fire() {
	if w.pipe.Close() == nil {
		_ = w.shell.Wait() // a watcher that signals its group may kill itself
	}
}
