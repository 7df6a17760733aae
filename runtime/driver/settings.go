package driver

import "context"

// Settings keeps the few named values that the replicas of a service agree on.
// Each fabric has its own. Names hold up to 400 bytes, and values a few KiB. Both
// are UTF-8 without NUL, and are compared byte by byte.
type Settings interface {
	// Settings returns the values whose names start with namePrefix, by whole name.
	Settings(ctx context.Context, fabric, namePrefix string) (map[string]string, error)

	// SwapSetting changes a value from one text to another, atomically and durably,
	// and reports whether it had the first. The empty text stands for no value.
	SwapSetting(ctx context.Context, fabric, name, from, to string) (swapped bool, err error)
}
