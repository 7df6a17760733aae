package testserver

import (
	"os"
	"path/filepath"
	"syscall"
)

// nobody is the conventional user and group that own nothing.
const nobody = 65534

// newUnprivilegedSandbox is newSandbox for a server that refuses to run as root.
func newUnprivilegedSandbox(name string, ports int) (*sandbox, error) {
	parent := os.TempDir()
	if os.Geteuid() != 0 {
		return newSandbox(parent, name, ports)
	}
	if !openToAll(parent) {
		parent = "/tmp"
	}
	box, err := newSandbox(parent, name, ports)
	if err != nil {
		return nil, err
	}
	if err := os.Chown(box.dir, nobody, nobody); err != nil {
		box.close()
		return nil, err
	}
	box.user = &syscall.Credential{Uid: nobody, Gid: nobody}
	return box, nil
}

// openToAll reports whether any user can reach dir.
func openToAll(dir string) bool {
	info, err := os.Stat(dir)
	if err != nil || info.Mode()&0o001 == 0 {
		return false
	}
	parent := filepath.Dir(dir)
	return parent == dir || openToAll(parent)
}
