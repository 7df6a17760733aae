package asyncapi_test

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"os/exec"
	"strings"
	"testing"

	"github.com/matsgen/matsgen/gen"
	"github.com/matsgen/matsgen/internal/testserver"
)

func must(t *testing.T, err error) {
	t.Helper()
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		t.Fatalf("%v\n%s", err, exit.Stderr)
	} else if err != nil {
		t.Fatal(err)
	}
}

const prefix = "shop."

// document describes packages of testdata/golden.
func document(t *testing.T, patterns ...string) json.RawMessage {
	t.Helper()
	result, err := gen.Generate(t.Context(), gen.Config{Dir: "../../../testdata/golden", Patterns: patterns})
	must(t, err)
	if len(result.Diagnostics) > 0 {
		t.Fatalf("got the diagnostics: %v", result.Diagnostics)
	}
	content, err := result.AsyncAPI(t.Context(), gen.AsyncAPIInfo{Title: patterns[0], Version: "1.0.0", Prefix: prefix})
	must(t, err)
	return content
}

type (
	sample struct {
		Schema string          `json:"schema"` // its path among the messages
		Body   json.RawMessage `json:"body"`
	}
	trial struct {
		Document json.RawMessage `json:"document"`
		Samples  []sample        `json:"samples"`
	}
	outcome struct {
		Problems   []string
		Verdicts   []string // empty for a valid sample
		Operations int
	}
)

// validate runs the packages that .ci/install-asyncapi installs.
func validate(t *testing.T, trials ...trial) []outcome {
	t.Helper()
	packages := testserver.NodeModules(t, "asyncapi")
	input, err := json.Marshal(trials)
	must(t, err)
	cmd := exec.CommandContext(t.Context(), "node", "testdata/validate.cjs")
	cmd.Env, cmd.Stdin = append(cmd.Environ(), "NODE_PATH="+packages), bytes.NewReader(input)
	out, err := cmd.Output()
	must(t, err)
	var outcomes []outcome
	must(t, json.Unmarshal(out, &outcomes))
	return outcomes
}

func TestOfficialParserAcceptsTheDocuments(t *testing.T) {
	t.Parallel()
	patterns := []string{"./shop/...", "./shop/order", "./travel/...", "./awkward/...", "./json/...", "./billing/..."}
	var trials []trial
	for _, pattern := range patterns {
		trials = append(trials, trial{Document: document(t, pattern)})
	}
	damaged := bytes.Replace(trials[0].Document, []byte(`"receive"`), []byte(`"listen"`), 1)

	outcomes := validate(t, append(trials, trial{Document: damaged})...)
	for i, pattern := range patterns {
		if got := outcomes[i]; len(got.Problems) > 0 || got.Operations == 0 {
			t.Errorf("%s has %d operations, and the problems %q", pattern, got.Operations, got.Problems)
		}
	}
	if len(outcomes[len(patterns)].Problems) == 0 {
		t.Error("the parser accepted a damaged document too")
	}
}

func TestRealMessagesMatchTheirSchemas(t *testing.T) {
	t.Parallel()
	out, err := exec.CommandContext(t.Context(), "go", "run", "./testdata/capture").Output()
	must(t, err)
	bodies := strings.Split(strings.TrimSpace(string(out)), "\n")
	// A full article and its reply, an empty one and its failure, and an event.
	messages := []string{"Catalog.put.request", "Catalog.put.reply", "Catalog.put.request", "Failure", "Catalog.changed.event"}
	if len(bodies) != len(messages) {
		t.Fatalf("got %d messages, want %d:\n%s", len(bodies), len(messages), out)
	}
	var samples []sample
	var want []string
	for i, body := range bodies {
		samples, want = append(samples, sample{messages[i] + "/payload", json.RawMessage(body)}), append(want, "")
	}
	// The schemas must be strict enough to mean something.
	for _, damage := range []struct{ from, to, verdict string }{
		{`"stock":65535`, `"stock":65536`, "/stock must be <= 65535"},
		{`"floor":-128`, `"floor":-129`, "/floor must be >= -128"},
		{`"cents":-1`, `"cents":"-1"`, "/price/cents must be integer"},
		{`"serial":"-`, `"serial":"x`, "/serial must match pattern"},
		{`"checksum":[1,2]`, `"checksum":[1]`, "/checksum must NOT have fewer than 2 items"},
		{`"created":"2026`, `"created":"`, `/created must match format "date-time"`},
		{`"display name"`, `"name"`, "must have required property 'display name'"},
		{`"Tree":{"a":{"b":null}}`, `"Tree":{"a":{"b":1}}`, "/Tree/a/b must be object,null"},
		{`"weight":0.5`, `"weight":4e38`, "/weight must be <= 3.4028235e+38"},
		{`"photo":"AP8="`, `"photo":"AP8"`, `/photo must match format "byte"`},
		{`"ByOwner":{"`, `"ByOwner":{"x`, `/ByOwner must match format "uuid"`},
	} {
		samples, want = append(samples, sample{messages[1] + "/payload", json.RawMessage(strings.Replace(bodies[1], damage.from, damage.to, 1))}), append(want, damage.verdict)
	}

	verdicts := validate(t, trial{document(t, "./json/..."), samples})[0].Verdicts
	for i := range samples {
		if (verdicts[i] == "") != (want[i] == "") || !strings.Contains(verdicts[i], want[i]) {
			t.Errorf("got the verdict %q, want %q, for %s", verdicts[i], want[i], samples[i].Body)
		}
	}
}

func TestDocumentHasTheCommentsAndNeverVaries(t *testing.T) {
	t.Parallel()
	first := document(t, "./json/...")
	for _, comment := range []string{
		"An Article is something to sell.",
		"Listing is the articles that are now on sale.",
		"ID never changes.",
		"as customers see it",
		"An Amount is a sum of money.",
		"Cents may be negative.",
	} {
		if !bytes.Contains(first, fmt.Appendf(nil, `"description": %q`, comment)) {
			t.Errorf("nothing is described as %q", comment)
		}
	}
	// Now the package of amounts comes from export data.
	if again := document(t, "./json/catalog"); !bytes.Equal(bytes.Replace(again, []byte("./json/catalog"), []byte("./json/..."), 1), first) {
		t.Errorf("the document differs for other patterns:\n%s", again)
	}
}
