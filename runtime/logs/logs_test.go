package logs_test

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"log/slog"
	"strings"
	"testing"
	"testing/slogtest"

	"github.com/matsgen/matsgen/runtime/codegen"
	"github.com/matsgen/matsgen/runtime/logs"
	"github.com/matsgen/matsgen/runtime/mats"
	"github.com/matsgen/matsgen/runtime/memory"
)

type line map[string]any

func parse(t *testing.T, text string) (lines []line) {
	for row := range strings.Lines(text) {
		var l line
		if err := json.Unmarshal([]byte(row), &l); err != nil {
			t.Fatal(err)
		}
		lines = append(lines, l)
	}
	return lines
}

// logOf returns the log of one call to a stage.
func logOf(t *testing.T, stage func(context.Context, *mats.Stage, *slog.Logger) error, options ...logs.Option) string {
	var out bytes.Buffer
	logger := slog.New(logs.NewHandler(slog.NewJSONHandler(&out, nil)))
	node, err := mats.New(mats.Config{App: "shop", Broker: memory.New(), Logger: logger})
	if err != nil {
		t.Fatal(err)
	}
	logs.Install(node, options...)
	codegen.HostFunc(node, "Shop.price", func(ctx context.Context, s *mats.Stage, text string) (string, error) {
		return text, stage(ctx, s, logger)
	}, []mats.HostOption{mats.AtLeastOnce()})
	if err := node.Start(t.Context()); err != nil {
		t.Fatal(err)
	}
	_, _ = codegen.NewEndpoint[string, string](node, "Shop.price").Call(t.Context(), "secret", mats.TraceID("web[1]"))
	if err := node.Stop(t.Context()); err != nil {
		t.Fatal(err)
	}
	return out.String()
}

func find(t *testing.T, log, message string) line {
	t.Helper()
	var found []line
	for _, l := range parse(t, log) {
		if l["msg"] == message {
			found = append(found, l)
		}
	}
	if len(found) != 1 {
		t.Fatalf("%d lines say %q, want 1, in\n%s", len(found), message, log)
	}
	return found[0]
}

func (l line) want(t *testing.T, fields line, numbers ...string) {
	t.Helper()
	for key, want := range fields {
		if l[key] != want {
			t.Errorf("%s is %v, want %v, in %v", key, l[key], want, l)
		}
	}
	for _, key := range numbers {
		if _, ok := l[key].(float64); !ok {
			t.Errorf("%s is no number in %v", key, l)
		}
	}
}

func TestOneLineForEachStageAndInitiation(t *testing.T) {
	log := logOf(t, func(_ context.Context, s *mats.Stage, _ *slog.Logger) error {
		s.Time("lookup")()
		s.Measure("items", 3)
		return nil
	})
	stage := find(t, log, "stage completed")
	stage.want(t, line{"app": "shop", "stage": "Shop.price", "traceId": "web[1]", "from": "shop", "to": "shop", "verdict": "succeeded", "sent": 1.0},
		"bytesIn", "bytesOut", "queueMs", "handlerMs", "commitMs", "publishMs", "totalMs")
	line(stage["measured"].(map[string]any)).want(t, line{"items": 3.0}, "lookupMs")
	find(t, log, "initiation completed").want(t,
		line{"kind": "call", "to": "Shop.price", "traceId": "web[1]", "messageId": stage["messageId"], "bytesOut": stage["bytesIn"]}, "totalMs")
	if strings.Contains(log, "secret") {
		t.Errorf("the request is in the log:\n%s", log)
	}
}

func TestContentsAreLoggedOnlyWhenAskedFor(t *testing.T) {
	failing := func(context.Context, *mats.Stage, *slog.Logger) error {
		return errors.Join(&mats.Failure{Code: "sold-out", Message: "no secret left"})
	}
	log := logOf(t, failing)
	if find(t, log, "stage completed").want(t, line{"verdict": "failed", "code": "sold-out"}); strings.Contains(log, "secret") {
		t.Errorf("the failure's text is in the log:\n%s", log)
	}
	find(t, logOf(t, failing, logs.WithData()), "stage completed").want(t, line{"data": `"secret"`})
}

func TestHandlerTagsTheApplicationsLines(t *testing.T) {
	log := logOf(t, func(ctx context.Context, s *mats.Stage, logger *slog.Logger) error {
		logger.InfoContext(ctx, "plain")
		logger.With("a", 1).WithGroup("g").With("b", 2).InfoContext(ctx, "grouped", "c", 3)
		s.Logger().InfoContext(ctx, "tagged")
		logger.Info("outside")
		return nil
	})
	tags := line{"traceId": "web[1]", "stage": "Shop.price"}
	for _, message := range []string{"plain", "grouped", "tagged"} {
		find(t, log, message).want(t, tags)
	}
	line(find(t, log, "grouped")["g"].(map[string]any)).want(t, line{"b": 2.0, "c": 3.0})
	find(t, log, "outside").want(t, line{"traceId": nil})
	for row := range strings.Lines(log) {
		if strings.Count(row, "traceId") > 1 {
			t.Errorf("tagged twice: %s", row)
		}
	}
}

func TestHandlerKeepsTheRulesOfSlog(t *testing.T) {
	var out bytes.Buffer
	slogtest.Run(t, func(*testing.T) slog.Handler {
		out.Reset()
		return logs.NewHandler(slog.NewJSONHandler(&out, nil))
	}, func(t *testing.T) map[string]any { return parse(t, out.String())[0] })
}
