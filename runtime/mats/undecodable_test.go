package mats_test

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/uuid"
	"github.com/klauspost/compress/zstd"

	"github.com/matsgen/matsgen/internal/testserver"
	"github.com/matsgen/matsgen/runtime/codegen"
	"github.com/matsgen/matsgen/runtime/driver"
	"github.com/matsgen/matsgen/runtime/mats"
)

// envelopeStart is an envelope up to where further members may follow.
func envelopeStart(to string) string {
	return fmt.Sprintf(`{"v":1,"id":%q,"flow":{"id":%q},"to":%q`, uuid.New(), uuid.New(), to)
}

func envelopeWith(to, members string) driver.Message {
	return driver.Message{To: driver.Queue{Name: to}, Body: []byte(envelopeStart(to) + members + "}")}
}

// swollen returns a small body for an envelope that repeats a piece for 57 MiB.
func swollen(to, before, piece, after string) []byte {
	var body bytes.Buffer
	w := must(zstd.NewWriter(&body, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithEncoderConcurrency(1)))
	must(w.Write([]byte(envelopeStart(to) + before)))
	mebibyte := bytes.Repeat([]byte(piece), 1<<20/len(piece))
	for range 57 {
		must(w.Write(mebibyte))
	}
	must(w.Write([]byte(after + "}")))
	must(0, w.Close())
	return body.Bytes()
}

func TestSwollenBodiesAreUndecodableWithinAMemoryLimit(t *testing.T) {
	const asCapped = "MATS_TEST_AS_CAPPED"
	if os.Getenv(asCapped) == "" {
		t.Parallel()
		child := testserver.Capped(t.Context(), testserver.MemoryCap, testserver.BinaryWithoutRace(t), "-test.run=^"+t.Name()+"$", "-test.v")
		child.Env = append(child.Env, asCapped+"=1")
		if output, err := child.CombinedOutput(); err != nil || !bytes.Contains(output, []byte("--- PASS: "+t.Name())) {
			t.Fatalf("the node under a memory limit ended with %v:\n%.3000s", err, output)
		}
		return
	}

	f := localFabric(t)
	node := f.node()
	type row struct{ A, B, C, D string }
	const stages = 8
	for i := range stages {
		codegen.HostTerminator(node, fmt.Sprint("T.rows", i), func(ctx context.Context, s *mats.Stage, rows []row) error {
			return note(ctx, s.Tx(), rows[0].A)
		}, nil)
	}
	f.start(node)
	frame := must(zstd.NewWriter(nil)).EncodeAll(make([]byte, 1<<10), nil)
	var messages []driver.Message
	for _, parts := range [][3]string{
		{`,"stack":[`, `{},`, `{}]`},
		{`,"ST\u0041CK":[{"undos":[`, `{},`, `{}]}]`},
		{`,"path":[`, `"",`, `""]`},
		{`,"history":[`, `{},`, `{}]`},
		{`,"undos":[{"to":"T.undo","requests":[`, `1,`, `1]}]`},
		{`,"attachments":[`, `{},`, `{}]`},
		{`,"properties":{`, `"":1,`, `"":1}`},
		{`,"return":{"branches":2},"data":[`, `{},`, `{}]`},
		{`,`, `"stack":[{}],`, `"data":[]`},
		{`,`, `"calls":"",`, `"data":[]`},
		{`,"data":`, `[`, ``},
		{`,"unknown":`, `{"":`, ``},
		{`,"from":"`, "\xff", `"`},
		{`,"sentAt":`, `9`, ``},
		{`,"failure":{"message":"`, `x\n`, `"}`},
		{`,`, `"unknown":0,`, `"data":[]`},
		{`,"to":"`, `\n`, `"`},
		{`,"data":[`, `{},`, `{}]`},
		{},
	} {
		to := fmt.Sprint("T.rows", len(messages)%stages)
		body := bytes.Repeat(frame, 100_000)
		if parts[1] != "" {
			body = swollen(to, parts[0], parts[1], parts[2])
		}
		messages = append(messages, driver.Message{To: driver.Queue{Name: to}, Body: body})
	}
	f.publish(messages...)
	for _, m := range messages {
		if dead := f.take(m.To.Name+"~dead", 1)[0]; dead.Headers["mats-reason"] != "undecodable" {
			t.Errorf("a dead letter has the headers %.300q", dead.Headers)
		}
	}
	f.check(codegen.NewTerminator[[]row](node, "T.rows0").Send(f.ctx, []row{{A: "good"}}))
	f.wantNotes("good")
}

func TestMissingValuesAreUndecodable(t *testing.T) {
	f := localFabric(t)
	node := f.node()
	ran := func(ctx context.Context, f *textFlow, input any) (mats.Outcome, error) {
		outcome, _ := codegen.EndOutcome(f.Stage)
		return outcome, note(ctx, f.Tx(), fmt.Sprintf("%q %q", f.State, input))
	}
	text := func(ctx context.Context, f *textFlow, input string) (mats.Outcome, error) { return ran(ctx, f, input) }
	hostSteps(node, "T.steps", step("", text), step("Later", text),
		codegen.GatherStep("All", func(_ noStages, ctx context.Context, f *textFlow, replies []string) (mats.Outcome, error) {
			return ran(ctx, f, replies)
		}))
	codegen.HostTerminator(node, "T.time", func(ctx context.Context, s *mats.Stage, _ time.Time) error { return note(ctx, s.Tx(), "time") }, nil)
	codegen.HostTerminator(node, "T.list", func(ctx context.Context, s *mats.Stage, _ []int) error { return note(ctx, s.Tx(), "list") }, nil)
	f.start(node)

	missing := []driver.Message{
		envelopeWith("T.steps", ``),
		envelopeWith("T.steps", `,"data": null `),
		envelopeWith("T.steps", `,"state":null,"data":"x"`),
		envelopeWith("T.steps:Later", `,"data":"x"`),
		envelopeWith("T.steps:Later", `,"state":"s"`),
		envelopeWith("T.steps:Later", fmt.Sprintf(`,"return":{"wait":%q}`, uuid.New())),
		envelopeWith("T.steps:All", `,"state":"s","return":{"branches":2}`),
		envelopeWith("T.steps:All", `,"state":"s","return":{"branches":2},"data":[{"data":"x"},{}]`),
		envelopeWith("T.time", `,"data":null`),
		envelopeWith("T.list", ``),
	}
	for _, m := range missing {
		endpoint, _, _ := strings.Cut(m.To.Name, ":")
		f.publish(m)
		dead := make(chan driver.Delivery, 1)
		conn := f.conn()
		must(conn.Consume(f.ctx, driver.Source{Queue: driver.Queue{Name: endpoint + "~dead"}, Prefetch: 1}, dead))
		f.eventually("it is dead-lettered or handled", func() bool { return len(dead) > 0 || f.count("notes") > 0 })
		if notes := f.notes(); len(notes) > 0 {
			t.Fatalf("%s was handled as %s", m.Body, notes)
		}
		letter := <-dead
		if letter.Ack(); letter.Headers["mats-reason"] != "undecodable" {
			t.Errorf("%s has the headers %q", m.Body, letter.Headers)
		}
		f.check(conn.Close(f.ctx))
	}

	f.publish(envelopeWith("T.steps", `,"data":"first"`), envelopeWith("T.steps:All", `,"state":"empty"`))
	f.check(codegen.NewTerminator[[]int](node, "T.list").Send(f.ctx, nil))
	f.wantNotes(`"" "first"`, `"empty" []`, "list")
}

func TestListenersAndCallsGetNoValueThatIsMissing(t *testing.T) {
	f := localFabric(t)
	node := f.node()
	heard := make(chan string, 2)
	codegen.Listen(node, "T.news", func(_ context.Context, text string) { heard <- text })
	f.start(node)
	for _, data := range []string{``, `,"data":"whole"`} {
		event := envelopeWith("T.news", `,"event":true`+data)
		event.To.Kind = driver.Topic
		f.publish(event)
	}
	if first := receive(f, heard); first != "whole" {
		t.Errorf("the listener heard %q", first)
	}

	failed := make(chan error)
	go func() {
		_, err := codegen.NewEndpoint[string, string](node, "T.foreign").Call(f.ctx, "question")
		failed <- err
	}()
	request := f.take("T.foreign", 1)[0].Body
	_, caller, _ := bytes.Cut(request, []byte(`"stack":[{"to":"`))
	caller, _, _ = bytes.Cut(caller, []byte(`"`))
	head, _, _ := bytes.Cut(request, []byte(`,"data":`))
	f.publish(driver.Message{To: driver.Queue{Name: string(caller), Kind: driver.Private}, Body: slices.Concat(head, []byte("}"))})
	f.wantError(receive(f, failed), "holds no value")
}
