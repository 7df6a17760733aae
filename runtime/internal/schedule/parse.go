package schedule

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/robfig/cron/v3"
)

// Parse reads a cron expression and the name of a zone.
func Parse(expression, zone string) (Times, error) {
	location, err := time.LoadLocation(zone)
	if err != nil || zone == "" || zone == "Local" { // replicas could disagree on those two
		return Times{}, fmt.Errorf(`the time zone %q is not known; name one such as "Europe/Oslo" or "UTC", and import time/tzdata if the system has no zones`, zone)
	}
	spec, err := parseExpression(strings.Fields(strings.ToLower(expression)))
	if err != nil {
		return Times{}, fmt.Errorf("the cron expression %q: %w", expression, err)
	}
	times := Times{spec, location}
	if times.nextReading(time.Unix(0, 0).UTC()).IsZero() {
		return Times{}, fmt.Errorf("the cron expression %q names no time that exists", expression)
	}
	return times, nil
}

func parseExpression(words []string) (*cron.SpecSchedule, error) {
	switch text := strings.Join(words, " "); {
	case strings.Contains(text, "tz="):
		return nil, errors.New("give the time zone as its own argument")
	case strings.HasPrefix(text, "@every"):
		return nil, errors.New(`it counts from each replica's own start; name the times, as in "*/5 * * * *"`)
	case strings.HasPrefix(text, "@"):
	case len(words) == len(fields), len(words) == len(fields)-1:
		for i, f := range fields[len(fields)-len(words):] {
			var err error
			if words[i], err = f.normalize(words[i]); err != nil {
				return nil, fmt.Errorf("its %s: %w", f.name, err)
			}
		}
	default:
		return nil, fmt.Errorf("it has %d fields; give minute, hour, day of the month, month and day of the week, and optionally the second before them", len(words))
	}
	parser := cron.NewParser(cron.SecondOptional | cron.Minute | cron.Hour | cron.Dom | cron.Month | cron.Dow | cron.Descriptor)
	parsed, err := parser.Parse(strings.Join(words, " "))
	if err != nil {
		return nil, err
	}
	return parsed.(*cron.SpecSchedule), nil // only @every gives another type
}

// A field is one position in an expression.
type field struct {
	name string
	// size is how many values it has.
	size int
	// isDay allows "?" for "*".
	isDay bool
	names []string
}

var (
	weekdays = strings.Fields("sun mon tue wed thu fri sat")
	fields   = []field{
		{name: "second", size: 60},
		{name: "minute", size: 60},
		{name: "hour", size: 24},
		{name: "day of the month", size: 31, isDay: true},
		{name: "month", size: 12, names: strings.Fields("jan feb mar apr may jun jul aug sep oct nov dec")},
		{name: "day of the week", size: len(weekdays), isDay: true, names: weekdays},
	}

	itemPattern = regexp.MustCompile(`^(?:[*?]|(\d+|[a-z]{3})(?:-(\d+|[a-z]{3}))?)(?:/(\d+))?$`)
)

// normalize returns a field as the library reads it, and refuses what the library
// would take for something other than was meant.
func (f field) normalize(text string) (string, error) {
	items := strings.FieldsFunc(text, func(r rune) bool { return r == ',' })
	if len(items) == 0 {
		return "", errors.New("the list is empty")
	}
	for i, item := range items {
		parts := itemPattern.FindStringSubmatch(item)
		if parts == nil || !f.knows(parts[1]) || !f.knows(parts[2]) {
			return "", fmt.Errorf(`%q is not "*", a number, a three-letter name or a range, with an optional "/step"; L, W, H and # are not supported`, item)
		}
		first, last := f.number(parts[1]), f.number(parts[2])
		step := max(1, f.number(parts[3]))
		switch {
		case item[0] == '?' && !f.isDay:
			return "", errors.New(`"?" stands only for a day; of six fields, the first is the second and none is the year`)
		case step > f.size:
			return "", fmt.Errorf("the step of %q is more than %d, and a step does not carry over into the next field", item, f.size)
		case f.size == len(weekdays) && first == 7 && (last < 0 || last == 7):
			items[i] = "0"
		case f.size == len(weekdays) && first == 7:
			items[i] = fmt.Sprintf("0-%d/%d", last, step)
		case f.size == len(weekdays) && first < 7 && (last == 7 || last == 0 && first > 0):
			// The library's week ends with Saturday.
			if items[i] = fmt.Sprintf("%d-6/%d", first, step); (7-first)%step == 0 {
				items[i] += ",0"
			}
		}
		if parts[3] != "" && f.number(parts[3]) == 0 {
			return "", fmt.Errorf("the step of %q is zero", item)
		}
	}
	return strings.Join(items, ","), nil
}

// knows reports whether a bound of a range is absent, a number or one of the field's names.
func (f field) knows(bound string) bool { return bound == "" || f.number(bound) >= 0 }

// number returns a number's value or a name's index, and otherwise -1.
func (f field) number(text string) int {
	if n, err := strconv.Atoi(text); err == nil || errors.Is(err, strconv.ErrRange) {
		return n
	}
	return slices.Index(f.names, text)
}
