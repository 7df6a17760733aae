// Package money has no directives, so its types come from export data.
package money

import "fmt"

// An Amount is a sum of money.
type Amount struct {
	// Cents may be negative.
	Cents    int64    `json:"cents"`
	Currency Currency `json:"currency"`
}

// A Currency is written as its code.
type Currency struct{ code string }

var Euro = Currency{"EUR"}

func (c Currency) MarshalText() ([]byte, error) { return []byte(c.code), nil }

func (c *Currency) UnmarshalText(text []byte) error {
	c.code = string(text)
	return nil
}

// A Decimal is written as a string, like those of the common packages.
type Decimal struct{ units, hundredths int }

func (d Decimal) MarshalJSON() ([]byte, error) {
	return fmt.Appendf(nil, `"%d.%02d"`, d.units, d.hundredths), nil
}

func (d *Decimal) UnmarshalJSON(data []byte) error {
	_, err := fmt.Sscanf(string(data), `"%d.%d"`, &d.units, &d.hundredths)
	return err
}
