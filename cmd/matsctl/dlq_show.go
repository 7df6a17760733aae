package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/matsgen/matsgen/runtime/admin"
)

var dlqShowCommand = command{
	name: "dlq show", args: "ENDPOINT ID", minArgs: 2, maxArgs: 2,
	summary: "show one dead letter: its error, data, states, call stack and path",
	help: `
Shows a dead letter, which stays where it is. ID is from "dlq list", or is a
message id or trace id from a service's log; of several letters with that id, it
shows the first. Values are cut at 16 KiB, except with -json.
`,
	setup: func(flags *flag.FlagSet) action {
		box := boxFlag(flags)
		return func(ctx context.Context, s *session, args []string) error {
			client, err := s.connect(ctx, admin.Config{})
			if err != nil {
				return err
			}
			from, id := box(endpointOf(args[0])), args[1]
			meter := s.meter()
			d, err := client.Find(ctx, from, id, meter.examined)
			meter.clear()
			if errors.Is(err, admin.ErrNotFound) {
				if err := client.CheckBox(ctx, from); errors.Is(err, admin.ErrNotFound) {
					return err
				}
				return fmt.Errorf("%w; %s", err, hint(ctx, client, from, id))
			} else if err != nil {
				return err
			}
			letters := []admin.Letter{d.Letter}
			s.readKeys(ctx, from.Endpoint, letters)
			d.Letter = letters[0]
			return s.show(d, func() { s.printDetail(d) })
		}
	},
}

const longestValue = 16 << 10

func (s *session) printDetail(d *admin.Detail) {
	t := s.table()
	t.row("ID", d.ID)
	t.row("Message", d.MessageID)
	t.row("Stage", d.Stage)
	t.row("Died", fmt.Sprintf("%s in %s, after %s (%s)", clock(d.At), d.App, plural(d.Attempts, "attempt"), d.Reason))
	t.row("Trace", d.TraceID)
	if m := d.Message; m != nil {
		t.row("Flow", describeFlow(m.Flow))
		t.row("Sent", fmt.Sprintf("%s from %s to %s", clock(m.SentAt), m.From, m.To))
	}
	if c := d.PlainCaller; c != nil {
		t.row("Caller", "plain JSON, reply to "+c.ReplyTo+labelled("correlation id", c.CorrelationID))
	}
	if m := d.Muting; m != nil {
		t.row("Muted", clock(m.At)+" by "+byAndWhy(m.By, m.Why))
	}
	if d.Key != "" {
		t.row("Key", describeKey(d.Letter, longestValue))
	}
	if hasEnded(d.Letter) {
		t.row("Reissue", "pointless: "+endedText)
	} else if d.Obstacle != "" {
		t.row("Reissue", hindrance(d.Obstacle))
	}
	t.Flush()
	s.section("Error", d.Error)
	if d.Message == nil {
		s.section("The body cannot be read", d.Undecodable)
		s.section("Body", string(d.Raw))
		return
	}
	s.printMessage(d.Message)
}

func byAndWhy(by, why string) string {
	if why == "" {
		return by
	}
	return by + ": " + why
}

func hindrance(o admin.Obstacle) string {
	if o.Forcible() {
		return "only with -force: " + o.Explain()
	}
	return "not possible: " + o.Explain()
}

func describeFlow(f admin.Flow) string {
	text := fmt.Sprintf("%s, started %s by %s", f.ID, clock(f.StartedAt), strings.TrimSpace(f.App+" "+f.AppVersion))
	if f.Initiator != "" {
		text += " (" + f.Initiator + ")"
	}
	if f.Interactive {
		text += ", interactive"
	}
	if !f.ExpiresAt.IsZero() {
		text += ", non-persistent until " + clock(f.ExpiresAt)
	}
	return text
}

func (s *session) printMessage(m *admin.Message) {
	if m.Failure != nil {
		s.section("Failure", m.Failure.Error())
	}
	s.section("Data", indented(m.Data))
	s.section("State", indented(m.State))
	s.list("Undos, last first", reversed(m.Undos))

	var stack, path, properties, attachments []string
	for _, f := range reversed(m.Stack) {
		stack = append(stack, describeFrame(f))
	}
	for _, step := range m.Path {
		path = append(path, describeStep(step))
	}
	if m.Flow.MinimalTrace {
		path = append(path, "(partial: the flow keeps a minimal trace, so only the sender is known)", m.From)
	}
	for _, name := range slices.Sorted(maps.Keys(m.Properties)) {
		properties = append(properties, name+" = "+string(m.Properties[name]))
	}
	for _, a := range m.Attachments {
		if a.Blob != "" {
			attachments = append(attachments, a.Name+", in the blob "+a.Blob)
		} else {
			attachments = append(attachments, a.Name+", "+plural(a.Size, "byte"))
		}
	}
	s.list("Call stack, innermost first", stack)
	s.list("Path so far", path)
	s.list("Properties", properties)
	s.list("Attachments", attachments)
}

func describeFrame(f admin.Frame) string {
	switch {
	case f.Caller:
		return f.To + ", which made a Call"
	case f.Topic:
		return "the topic " + f.To
	case f.Waiting:
		return fmt.Sprintf("%s, parked in its database with %s", f.To, plural(f.Parked, "more caller"))
	}
	return f.To + labelled("state", string(f.State)) + labelled("undos", strings.Join(f.Undos, ", "))
}

func describeStep(step admin.Step) string {
	text := step.Stage + labelled("data", string(step.Data)) + labelled("state", string(step.State))
	if step.Failure != nil {
		text += labelled("failure", step.Failure.Error())
	}
	return text
}

func labelled(label, text string) string {
	if text == "" {
		return ""
	}
	return "  " + label + " " + text
}

func (s *session) section(title, text string) {
	if text != "" {
		fmt.Fprintf(s.stdout, "\n%s\n  %s\n", title, block(shortened(text)))
	}
}

func (s *session) list(title string, items []string) {
	if len(items) > 0 {
		s.printf("\n%s\n", title)
	}
	for _, item := range items {
		s.printf("  %s\n", shortened(item))
	}
}

func shortened(text string) string {
	if len(text) > longestValue {
		return text[:longestValue] + "… (cut; -json has it all)"
	}
	return text
}

// indented leaves a long value as it is, since indenting deep nesting multiplies its size.
func indented(value json.RawMessage) string {
	var out bytes.Buffer
	if len(value) > longestValue || json.Indent(&out, value, "", "  ") != nil {
		return string(value)
	}
	return out.String()
}

func reversed[T any](list []T) []T {
	list = slices.Clone(list)
	slices.Reverse(list)
	return list
}
