// Package settings keeps the JSON records that replicas share through the table mats_settings.
package settings

import (
	"context"
	"encoding/json"
	"fmt"

	"github.com/matsgen/matsgen/runtime/driver"
	"github.com/matsgen/matsgen/runtime/internal/outage"
)

// A Row holds a T. One that does not exist holds the zero value.
type Row[T any] struct {
	Store        driver.Settings
	Prefix, Name string
}

// Get returns the row's value.
func (r Row[T]) Get(ctx context.Context) (T, error) {
	value, _, err := r.read(ctx)
	return value, err
}

// Update stores what change makes of the value, and returns that. It starts over if another
// replica writes first. It stores nothing after an error, or if the value is as it was.
func (r Row[T]) Update(ctx context.Context, change func(*T) error) (T, error) {
	for {
		value, stored, err := r.read(ctx)
		if err == nil {
			err = change(&value)
		}
		if err != nil {
			return value, err
		}
		text, err := json.Marshal(value)
		if err != nil || string(text) == stored {
			return value, err
		}
		limited, cancel := driver.WithTimeLimit(ctx, outage.StoreTimeout)
		swapped, err := r.Store.SwapSetting(limited, r.Prefix, r.Name, stored, string(text))
		cancel()
		if swapped || err != nil {
			return value, err
		}
	}
}

func (r Row[T]) read(ctx context.Context) (value T, stored string, err error) {
	ctx, cancel := driver.WithTimeLimit(ctx, outage.StoreTimeout)
	defer cancel()
	texts, err := r.Store.Settings(ctx, r.Prefix, r.Name)
	if err == nil {
		value, err = r.Decode(texts)
	}
	return value, texts[r.Name], err
}

// Decode returns the row's value from a result of [driver.Settings.Settings].
func (r Row[T]) Decode(texts map[string]string) (value T, err error) {
	if text := texts[r.Name]; text != "" {
		if err := json.Unmarshal([]byte(text), &value); err != nil {
			return value, fmt.Errorf("the row %q of mats_settings is damaged; delete it: %w", r.Name, err)
		}
	}
	return value, nil
}
