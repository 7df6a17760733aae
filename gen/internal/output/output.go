// Package output puts generated files on disk.
package output

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
)

// A File is the content that a file should have.
type File struct {
	Path    string // absolute
	Content []byte // nil if the file is an orphan, and should be removed
}

// Write makes the files on disk match files. One that is already right is not
// touched. Each is replaced whole or not at all, and none is replaced until
// all have been written out, so a full disk or a read-only directory changes no file.
// Missing directories are created.
func Write(files []File) error {
	changes, err := Changes(files)
	if err != nil {
		return err
	}
	staged := make(map[string]string) // temporary path by final path
	defer func() {
		for _, temp := range staged {
			_ = os.Remove(temp) // best effort: the error that left it is the one to report
		}
	}()

	for _, file := range changes {
		if file.Content == nil {
			continue
		}
		// Beside its target, since a rename cannot cross file systems;
		// with a leading dot, so that the go command ignores it.
		dir, name := filepath.Split(file.Path)
		if err := os.MkdirAll(filepath.Dir(file.Path), 0o777); err != nil {
			return err
		}
		staged[file.Path] = filepath.Join(dir, "."+name+"."+rand.Text())
		if err := os.WriteFile(staged[file.Path], file.Content, 0o666); err != nil {
			return fmt.Errorf("writing %s: %w", file.Path, err)
		}
	}

	for _, file := range changes {
		if temp, ok := staged[file.Path]; ok {
			if err := os.Rename(temp, file.Path); err != nil {
				return err
			}
			delete(staged, file.Path)
		} else if err := os.Remove(file.Path); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return nil
}
