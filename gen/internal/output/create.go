package output

import (
	"errors"
	"os"
	"path/filepath"
)

// Create writes files that are the user's from then on, so it replaces none.
// If it fails, it removes those that it has written.
func Create(files []File) error {
	var created []string
	for _, file := range files {
		out, err := createFile(file.Path)
		if err == nil {
			created = append(created, file.Path)
			_, err = out.Write(file.Content)
			err = errors.Join(err, out.Close())
		}
		if err != nil {
			for _, path := range created {
				err = errors.Join(err, os.Remove(path))
			}
			return err
		}
	}
	return nil
}

func createFile(path string) (*os.File, error) {
	if err := os.MkdirAll(filepath.Dir(path), 0o777); err != nil {
		return nil, err
	}
	return os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
}
