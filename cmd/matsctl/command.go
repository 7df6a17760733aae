package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"
)

// many stands for no limit on the number of arguments.
const many = math.MaxInt

// A command is one thing that matsctl does.
type command struct {
	name             string // one or two words
	args             string // what follows the name in the usage line
	minArgs, maxArgs int
	summary          string // its line in the list of commands
	help             string // what -h prints between the usage line and the flags

	// setup declares the command's own flags, and returns what to do once they are
	// parsed. The shared flags are in the session.
	setup func(*flag.FlagSet) action
}

// An action returns a [no] for exit code 1, and any other error for 2.
type action func(ctx context.Context, s *session, args []string) error

// run finds the command that args name. Shared flags may stand anywhere, and a
// command's own anywhere after its name.
func (s *session) run(ctx context.Context, args []string) error {
	shared := newFlagSet()
	s.declareFlags(shared)
	name, wantsHelp := "", false
	for {
		flags := merged(shared)
		err := flags.Parse(args)
		if args = flags.Args(); errors.Is(err, flag.ErrHelp) {
			wantsHelp = true
			continue
		} else if err != nil {
			return fmt.Errorf("%w; a command's own flags go after its name; see matsctl -h", err)
		}
		switch {
		case len(args) == 0 && wantsHelp:
			s.printCommands(name, shared)
			return nil
		case len(args) == 0:
			return fmt.Errorf("want a command: %s; see matsctl -h", strings.Join(nextWords(name), ", "))
		case args[0] == "help":
			args, wantsHelp = args[1:], true
			continue
		case !slices.Contains(nextWords(name), args[0]):
			return fmt.Errorf("unknown command %q; want %s; see matsctl -h", name+args[0], strings.Join(nextWords(name), ", "))
		}
		name, args = name+args[0], args[1:]
		if i := slices.IndexFunc(commands, func(c command) bool { return c.name == name }); i >= 0 && !goesOn(name, shared, args) {
			if wantsHelp {
				args = []string{"-h"}
			}
			return commands[i].run(ctx, s, shared, args)
		}
		name += " "
	}
}

// goesOn reports whether a command's name is only the start of the one that is meant.
func goesOn(name string, shared *flag.FlagSet, args []string) bool {
	flags := merged(shared)
	return flags.Parse(args) == nil && slices.Contains(nextWords(name+" "), flags.Arg(0))
}

// nextWords returns those that may follow the start of a command's name.
func nextWords(start string) (words []string) {
	for _, c := range commands {
		if rest, ok := strings.CutPrefix(c.name, start); ok {
			words = append(words, strings.Fields(rest)[0])
		}
	}
	return slices.Compact(words)
}

func (c command) run(ctx context.Context, s *session, shared *flag.FlagSet, args []string) error {
	own := newFlagSet()
	act := c.setup(own)
	usage := strings.TrimSpace("matsctl " + c.name + " [flags] " + c.args)
	args, err := parseMixed(merged(own, shared), args)
	switch {
	case errors.Is(err, flag.ErrHelp):
		fmt.Fprintf(s.stdout, "usage: %s\n\n%s\n", usage, strings.TrimSpace(c.help))
		s.printFlags("Flags", own)
		s.printFlags("Flags of every command", shared)
		return nil
	case err != nil:
		return fmt.Errorf("%w; see matsctl %s -h", err, c.name)
	case len(args) < c.minArgs || len(args) > c.maxArgs:
		return fmt.Errorf("wrong number of arguments; usage: %s", usage)
	}
	return act(ctx, s, args)
}

func newFlagSet() *flag.FlagSet {
	flags := flag.NewFlagSet("matsctl", flag.ContinueOnError)
	flags.SetOutput(io.Discard)
	return flags
}

// merged returns a set that parses the flags of all the sets.
func merged(sets ...*flag.FlagSet) *flag.FlagSet {
	all := newFlagSet()
	for _, set := range sets {
		set.VisitAll(func(f *flag.Flag) {
			value := f.Value
			if getter, ok := value.(flag.Getter); ok {
				if _, ok := getter.Get().(time.Duration); ok {
					value = durationValue{value}
				}
			}
			all.Var(value, f.Name, f.Usage)
		})
	}
	return all
}

// A durationValue says what it wants, where package flag says only "parse error".
type durationValue struct{ flag.Value }

func (d durationValue) Set(text string) error {
	if d.Value.Set(text) != nil {
		return errors.New("want a number with a unit, such as 500ms, 4s or 2m")
	}
	return nil
}

// String allows for the zero value, on which package flag calls it.
func (d durationValue) String() string { return fmt.Sprint(d.Value) }

// parseMixed takes flags from among the arguments, up to a "--". A negative integer, such as a
// key, is an argument.
func parseMixed(flags *flag.FlagSet, args []string) (positional []string, err error) {
	var literal []string
	if i := slices.Index(args, "--"); i >= 0 {
		args, literal = args[:i], args[i+1:]
	}
	for {
		if err := flags.Parse(args); err != nil {
			name, unknown := strings.CutPrefix(err.Error(), "flag provided but not defined: ")
			if !unknown {
				return nil, err
			} else if _, notInteger := strconv.ParseInt(name, 10, 64); notInteger != nil {
				return nil, fmt.Errorf(`%w; an argument that begins with a dash goes after the flags and "--"`, err)
			}
			positional, args = append(positional, name), flags.Args()
			continue
		}
		if flags.NArg() == 0 {
			return append(positional, literal...), nil
		}
		positional, args = append(positional, flags.Arg(0)), flags.Args()[1:]
	}
}

func (s *session) printCommands(start string, shared *flag.FlagSet) {
	fmt.Fprint(s.stdout, "usage: matsctl command [flags] [arguments]\n\nMatsctl shows and steers a system of matsgen services on RabbitMQ or NATS.\n\nCommands:\n")
	for _, c := range commands {
		if strings.HasPrefix(c.name, start) {
			fmt.Fprintf(s.stdout, "  %-15s%s\n", c.name, c.summary)
		}
	}
	s.printFlags("Flags of every command", shared)
	fmt.Fprint(s.stdout, "\n\"matsctl command -h\" says more. The exit code is 0 on success, 1 if the answer is\n"+
		"no or only part of the work was done, and 2 if the command could not run.\n")
}

func (s *session) printFlags(title string, flags *flag.FlagSet) {
	var text strings.Builder
	flags.SetOutput(&text)
	flags.PrintDefaults()
	if text.Len() > 0 {
		fmt.Fprintf(s.stdout, "\n%s:\n%s", title, &text)
	}
}
