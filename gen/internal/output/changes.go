package output

import (
	"bytes"
	"errors"
	"io/fs"
	"os"
)

// A Change is a file that is stale, missing or orphaned.
type Change struct {
	File
	Old []byte // what is on disk, with LF line ends; nil if nothing is
}

// Changes returns the files that differ from those on disk. Line ends make no
// difference, since git may convert them at checkout.
func Changes(files []File) ([]Change, error) {
	var changes []Change
	for _, file := range files {
		old, err := os.ReadFile(file.Path)
		if err == nil {
			old = append([]byte{}, bytes.ReplaceAll(old, []byte("\r\n"), []byte("\n"))...)
		} else if !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
		if (old == nil) != (file.Content == nil) || !bytes.Equal(old, file.Content) {
			changes = append(changes, Change{File: file, Old: old})
		}
	}
	return changes, nil
}
