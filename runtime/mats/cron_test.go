package mats

import (
	"testing"
	"time"
)

func TestCronWhenTheClocksChange(t *testing.T) {
	for _, c := range []struct{ expression, zone, from, want string }{
		{"30 2 * * *", "Europe/Oslo", "2027-03-27T12:00:00Z", "28 03:00 +02, 29 02:30 +02, 30 02:30 +02, "},
		{"30 2 * * *", "America/New_York", "2027-03-13T12:00:00Z", "14 03:00 -04, 15 02:30 -04, 16 02:30 -04, "},
		{"30 2 * * *", "Europe/Oslo", "2027-10-30T12:00:00Z", "31 02:30 +01, 01 02:30 +01, 02 02:30 +01, "},
		{"30 2 * * *", "Europe/Oslo", "2027-10-31T00:40:00Z", "31 02:30 +01, 01 02:30 +01, 02 02:30 +01, "},
		{"30 1 * * *", "America/New_York", "2027-11-06T12:00:00Z", "07 01:30 -04, 08 01:30 -05, 09 01:30 -05, "},
		{"30 * * * 5", "Africa/Cairo", "2027-04-28T12:00:00Z", "30 01:30 +03, 30 02:30 +03, 30 03:30 +03, "},
		{"@hourly", "Europe/Oslo", "2027-10-30T23:30:00Z", "31 02:00 +02, 31 02:00 +01, 31 03:00 +01, "},
	} {
		times, err := parseCron(c.expression, c.zone)
		if err != nil {
			t.Fatal(err)
		}
		at, _ := time.Parse(time.RFC3339, c.from)
		got := ""
		for range 3 {
			at = times.next(at)
			got += at.Format("02 15:04 -07, ")
		}
		if got != c.want {
			t.Errorf("%q in %s ticks at %s, want %s", c.expression, c.zone, got, c.want)
		}
	}
}
