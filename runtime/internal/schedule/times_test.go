package schedule

import (
	"archive/zip"
	"io/fs"
	"math/rand/v2"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

func parse(t *testing.T, expression, zone string) Times {
	t.Helper()
	times, err := Parse(expression, zone)
	if err != nil {
		t.Fatal(err)
	}
	return times
}

func instant(text string) time.Time {
	at, err := time.Parse(time.RFC3339, text)
	if err != nil {
		panic(err)
	}
	return at
}

func firstThree(times Times, from, layout string) string {
	var ticks []string
	for at := instant(from); len(ticks) < 3; {
		at = times.Next(at)
		ticks = append(ticks, at.In(times.zone).Format(layout))
	}
	return strings.Join(ticks, ", ")
}

func TestTimesWhenTheClocksChange(t *testing.T) {
	for _, c := range []struct{ expression, zone, from, want string }{
		{"30 2 * * *", "Europe/Oslo", "2027-03-27T12:00:00Z", "28 03:00 +0200, 29 02:30 +0200, 30 02:30 +0200"},
		{"30 2 * * *", "America/New_York", "2027-03-13T12:00:00Z", "14 03:00 -0400, 15 02:30 -0400, 16 02:30 -0400"},
		{"30 2 * * *", "Europe/Oslo", "2027-10-30T12:00:00Z", "31 02:30 +0100, 01 02:30 +0100, 02 02:30 +0100"},
		{"30 2 * * *", "Europe/Oslo", "2027-10-31T00:40:00Z", "31 02:30 +0100, 01 02:30 +0100, 02 02:30 +0100"},
		{"30 1 * * *", "America/New_York", "2027-11-06T12:00:00Z", "07 01:30 -0400, 08 01:30 -0500, 09 01:30 -0500"},
		{"30 * * * 5", "Africa/Cairo", "2027-04-28T12:00:00Z", "30 01:30 +0300, 30 02:30 +0300, 30 03:30 +0300"},
		{"@hourly", "Europe/Oslo", "2027-10-30T23:30:00Z", "31 02:00 +0200, 31 02:00 +0100, 31 03:00 +0100"},
		{"@hourly", "Europe/Oslo", "2040-12-30T22:30:00Z", "31 00:00 +0100, 31 01:00 +0100, 31 02:00 +0100"},
		{"0 4 * * *", "Pacific/Apia", "2011-12-29T00:00:00Z", "29 04:00 -1000, 31 00:00 +1400, 31 04:00 +1400"},
		{"15 2 * * *", "Australia/Lord_Howe", "2027-10-01T00:00:00Z", "02 02:15 +1030, 03 02:30 +1100, 04 02:15 +1100"},
	} {
		if got := firstThree(parse(t, c.expression, c.zone), c.from, "02 15:04 -0700"); got != c.want {
			t.Errorf("%q in %s ticks at %s, want %s", c.expression, c.zone, got, c.want)
		}
	}
}

func TestLeapDaysEightYearsApart(t *testing.T) {
	for _, expression := range []string{"0 4 29 2 *", "0 * 29 2 *"} {
		for year := 2096; year < 2104; year++ {
			next := parse(t, expression, "Europe/Oslo").Next(time.Date(year, 3, 1, 0, 0, 0, 0, time.UTC))
			if got := next.Add(time.Hour).Format(time.DateOnly); got != "2104-02-29" {
				t.Errorf("after %d, %q ticks on %s", year, expression, got)
			}
		}
	}
}

func TestExpressionsAsPeopleTypeThem(t *testing.T) {
	for expression, want := range map[string]string{
		"0 4 * * 7":         "Sun 06, Sun 13, Sun 20",
		"0 4 * * 07":        "Sun 06, Sun 13, Sun 20",
		"0 4 * * 7-7":       "Sun 06, Sun 13, Sun 20",
		"0 4 * * 0-0":       "Sun 06, Sun 13, Sun 20",
		"0 4 * * 7/2":       "Sun 06, Sun 13, Sun 20",
		"0 4 * * 5-7":       "Fri 04, Sat 05, Sun 06",
		"0 4 * * 5-0":       "Fri 04, Sat 05, Sun 06",
		"0 4 * * 7-1":       "Sun 06, Mon 07, Sun 13",
		"0 4 * * 3,7":       "Wed 02, Sun 06, Wed 09",
		"0 4 * * 3-7/2":     "Wed 02, Fri 04, Sun 06",
		"0 4 * * 4-7/2":     "Thu 03, Sat 05, Thu 10",
		"0 4 * * 0-7":       "Tue 01, Wed 02, Thu 03",
		"0 4 * * Sat-SUN":   "Sat 05, Sun 06, Sat 12",
		"0\t4  * JAN fri-7": "Fri 04, Sat 05, Sun 06",
		"0 0 4 ? * MON":     "Mon 07, Mon 14, Mon 21",
		"0 4 3 * 7":         "Thu 03, Sun 06, Sun 13",
		"*/60 4 * * *":      "Tue 01, Wed 02, Thu 03",
		" @Weekly ":         "Sun 06, Sun 13, Sun 20",
	} {
		if got := firstThree(parse(t, expression, "UTC"), "2030-01-01T00:00:00Z", "Mon 02"); got != want {
			t.Errorf("%q ticks on %s, want %s", expression, got, want)
		}
	}
}

func TestExpressionsThatAreRefused(t *testing.T) {
	for expression, want := range map[string]string{
		"":                           "0 fields",
		"0 0 4 * * ? 2030":           "7 fields",
		"0 4 * * ? *":                "none is the year",
		"*/90 * * * *":               "does not carry over",
		"0 4 * * 5-7/0":              "is zero",
		"0 4 * * 8":                  "8",
		"0 4 * * 7-9":                "9",
		"0 4 * * 8-7":                "8-7",
		"0 4 * * fri-mon":            "fri-mon",
		"0 22-2 * * *":               "22-2",
		"0 4 L * *":                  "not supported",
		"0 4 * * 1#2":                "not supported",
		"0 4 * * monday":             "three-letter name",
		"0 4 * mon *":                "its month",
		"*-5 4 * * *":                "its minute",
		", * * * * *":                "empty",
		"0 4 * * * /usr/bin/backup":  "its day of the week",
		"0 0 31 4,6 *":               "names no time",
		"@reboot":                    "@reboot",
		"@every 5m":                  "own start",
		"CRON_TZ=UTC 0 4 * * *":      "own argument",
		"99999999999999999999 * * *": "4 fields",
	} {
		if _, err := Parse(expression, "UTC"); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q gave %v, want an error with %q", expression, err, want)
		}
	}
}

// goZones returns Go's own zone data. Unlike a system's, its tables end as early as they can.
func goZones(t *testing.T) map[string]*time.Location {
	root, err := exec.Command("go", "env", "GOROOT").Output()
	if err != nil {
		t.Fatal(err)
	}
	archive, err := zip.OpenReader(filepath.Join(strings.TrimSpace(string(root)), "lib", "time", "zoneinfo.zip"))
	if err != nil {
		t.Fatal(err)
	}
	defer archive.Close()
	zones := map[string]*time.Location{}
	for _, file := range archive.File {
		data, err := fs.ReadFile(archive, file.Name)
		if err == nil {
			zones[file.Name], err = time.LoadLocationFromTZData(file.Name, data)
		}
		if err != nil {
			t.Fatal(err)
		}
	}
	return zones
}

// oracleStep divides every offset from UTC, and every time of a change, in the years that are tried.
const oracleStep = 15 * time.Minute

// An oracle knows the ticks of an expression by looking at the clocks at every step.
type oracle struct {
	expression string
	everyHour  bool
	matches    func(reading time.Time) bool
}

var oracles = []oracle{
	{"0 * * * *", true, func(r time.Time) bool { return r.Minute() == 0 }},
	{"15,45 * * * 6-7", true, func(r time.Time) bool { return r.Minute()%30 == 15 && r.Weekday()%6 == 0 }},
	{"0 0 * * *", false, func(r time.Time) bool { return r.Hour() == 0 && r.Minute() == 0 }},
	{"30 2 * * *", false, func(r time.Time) bool { return r.Hour() == 2 && r.Minute() == 30 }},
	{"*/15 0-3,23 * * *", false, func(r time.Time) bool { return r.Hour() <= 3 || r.Hour() == 23 }},
}

func (o oracle) ticksAt(at time.Time, zone *time.Location) bool {
	read := func(at time.Time) time.Time {
		l := at.In(zone)
		return time.Date(l.Year(), l.Month(), l.Day(), l.Hour(), l.Minute(), 0, 0, time.UTC)
	}
	r := read(at)
	if o.everyHour {
		return o.matches(r)
	}
	for leftOut := read(at.Add(-oracleStep)).Add(oracleStep); leftOut.Before(r); leftOut = leftOut.Add(oracleStep) {
		if o.matches(leftOut) {
			return true
		}
	}
	// Of two equal readings, it is the one that time.Date picks, as in every version.
	return o.matches(r) && time.Date(r.Year(), r.Month(), r.Day(), r.Hour(), r.Minute(), 0, 0, zone).Equal(at)
}

// check compares the days around an instant, asking from each tick and from some steps between.
func (o oracle) check(t *testing.T, times Times, around time.Time, random *rand.Rand) {
	var want time.Time
	for at := around.Add(36 * time.Hour); at.After(around.Add(-36 * time.Hour)); at = at.Add(-oracleStep) {
		if !want.IsZero() && (o.ticksAt(at, times.zone) || random.IntN(8) == 0) {
			if got := times.Next(at); !got.Equal(want) {
				t.Fatalf("after %v, %q in %v ticks at %v, want %v", at, o.expression, times.zone, got, want)
			}
		}
		if o.ticksAt(at, times.zone) {
			want = at
		}
	}
}

func TestTimesAgreeWithAnOracle(t *testing.T) {
	special := map[string][]int{
		"Europe/Oslo": {2028, 2040, 2100, 2400}, "Europe/Dublin": {2028}, "America/Santiago": {2032}, "Africa/Casablanca": {2030, 2088},
		"Australia/Lord_Howe": {2028, 2044}, "Antarctica/Troll": {2028}, "Pacific/Chatham": {2036}, "America/Havana": {2028},
		"Pacific/Apia": {2011}, "Pacific/Kiritimati": {1994}, "Asia/Pyongyang": {2015, 2018}, "America/Nuuk": {2023, 2024},
	}
	for name, own := range goZones(t) {
		var seed [32]byte
		copy(seed[:], name)
		random := rand.New(rand.NewChaCha8(seed))
		if special[name] == nil && random.IntN(8) != 0 {
			continue
		}
		zones := []*time.Location{own}
		if system, err := time.LoadLocation(name); err == nil {
			zones = append(zones, system)
		}
		chosen, years := oracles, special[name]
		if years == nil {
			chosen, years = oracles[random.IntN(len(oracles)):][:1], []int{2012 + 4*random.IntN(40)}
		}
		for _, o := range chosen {
			times := parse(t, o.expression, "UTC")
			for _, times.zone = range zones {
				for _, year := range years {
					end := time.Date(year+1, 1, 1, 0, 0, 0, 0, time.UTC)
					o.check(t, times, end.Add(-day/2), random)
					for at := end.AddDate(-1, 0, 0); at.Before(end); at = at.Add(day) {
						if times.offset(at) != times.offset(at.Add(day)) {
							o.check(t, times, at, random)
						}
					}
				}
			}
		}
	}
}
