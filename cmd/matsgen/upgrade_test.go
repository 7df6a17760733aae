package main

import (
	"bufio"
	"database/sql"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	_ "github.com/jackc/pgx/v5/stdlib"
	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/matsgen/matsgen/internal/testserver"
)

// wave is how many orders are placed at each of the three moments of an upgrade.
const wave = 10

// Each case edits testdata/upgrade, asks breaking about it, and then deploys it anyway.
func TestRollingUpgradeGoesAsBreakingSays(t *testing.T) {
	if testing.Short() {
		t.Skip("builds four programs, and starts RabbitMQ and PostgreSQL")
	}
	t.Parallel()
	broker, database := testserver.OwnRabbit(t), testserver.OwnPostgres(t)
	repo := newUpgradeRepo(t)
	first, _ := repo.build(t)

	for i, c := range []struct {
		name   string
		edits  []string // old and new text, in pairs
		breaks []string
		check  func(*testing.T, *deployment)
	}{{
		name: "accepted changes complete every flow",
		edits: []string{
			"placeState", "progress", "OrderID", "ID", "Ticket", "Voucher", // Go names
			"int32", "int64",
			"\tSerial int64", "\tSerial int64 `json:\"serial\"`\n\tNote string",
			"//mats:stage Reserve calls Stock.reserve\n", "",
			"//mats:stage Charge calls Payment.charge\n",
			"//mats:stage Confirm takes Voucher\n//mats:stage Charge calls Payment.charge timeout=1h\n//mats:stage Reserve calls Stock.reserve\n",
			"\treturn finish(ctx, f, t)\n",
			"\treturn f.Confirm(t)\n}\n\nfunc (place) OnConfirm(ctx context.Context, f *PlaceFlow, t Voucher) (mats.Outcome, error) {\n\treturn finish(ctx, f, t)\n",
		},
		check: func(t *testing.T, d *deployment) {
			d.await(t, "finished", 3*wave)
			if intact := d.count(t, "step = 'finished' AND version = 2 AND order_id = serial"); intact != 3*wave {
				t.Errorf("%d flows finished with their data, want %d", intact, 3*wave)
			}
		},
	}, {
		name:   "a renamed field loses data",
		edits:  []string{`json:"orderId"`, `json:"order"`},
		breaks: []string{"Order.place/state/orderId"},
		check: func(t *testing.T, d *deployment) {
			d.await(t, "finished", 3*wave)
			if lost := d.count(t, "step = 'finished' AND order_id = 0"); lost < 2*wave {
				t.Errorf("%d flows lost their order, want all %d that the first version began alone", lost, 2*wave)
			}
		},
	}, {
		name:   "a renamed stage strands flows",
		edits:  []string{"stage Charge", "stage Pay", "f.Charge", "f.Pay", "OnCharge", "OnPay"},
		breaks: []string{"Order.place:Charge"},
		check: func(t *testing.T, d *deployment) {
			stranded := d.count(t, "step = 'reserved' AND version = 1")
			d.await(t, "finished", 3*wave-stranded)
			testserver.Eventually(t, "the rest are in a queue that nobody consumes", func() bool {
				queue := d.inspect(t, "Order.place:Charge")
				return queue.Messages == stranded && stranded >= wave && queue.Consumers == 0
			})
		},
	}} {
		second, breaks := repo.build(t, append(c.edits, "version = 1", "version = 2")...)
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			if !slices.Equal(breaks, c.breaks) {
				t.Fatalf("breaking reported %q, want %q", breaks, c.breaks)
			}
			url, err := database.NewDatabase(t.Context())
			must(t, err)
			d := &deployment{broker: broker.URL(), database: url, prefix: fmt.Sprintf("upgrade%d.", i)}
			d.upgrade(t, first, second)
			c.check(t, d)
		})
	}
}

// An upgradeRepo is a git repository whose HEAD has the locks of the first version.
type upgradeRepo struct {
	shell
	source string
}

func newUpgradeRepo(t *testing.T) upgradeRepo {
	t.Helper()
	source, err := os.ReadFile("testdata/upgrade/main.go")
	must(t, err)
	repo := upgradeRepo{shell{dir: t.TempDir(), env: []string{
		"GOFLAGS=-buildvcs=false", "GOWORK=off", "GORACE=atexit_sleep_ms=0", "GIT_CONFIG_NOSYSTEM=1", "GIT_CONFIG_GLOBAL=" + os.DevNull,
	}}, string(source)}
	must(t, writeModule(repo.dir, "example.com/shop"))
	must(t, os.WriteFile(filepath.Join(repo.dir, "main.go"), source, 0o666))
	repo.run(t, "matsgen")
	repo.run(t, "git", "init")
	repo.run(t, "git", "add", ".")
	repo.run(t, "git", "-c", "user.name=Test", "-c", "user.email=test@example.com", "commit", "-m", "First")
	return repo
}

// build returns the program for an edited source, and the keys that breaking reports of it.
func (r upgradeRepo) build(t *testing.T, edits ...string) (program string, breaks []string) {
	t.Helper()
	must(t, os.WriteFile(filepath.Join(r.dir, "main.go"), []byte(strings.NewReplacer(edits...).Replace(r.source)), 0o666))
	r.run(t, "matsgen")
	program = filepath.Join(t.TempDir(), "shop.exe")
	r.run(t, "go", "build", "-ldflags=-s -w", "-o", program)

	cmd := exec.CommandContext(t.Context(), "matsgen", "breaking", "-against", "HEAD", "-format", "json")
	cmd.Dir, cmd.Stderr = r.dir, t.Output()
	cmd.Env = append(slices.DeleteFunc(cmd.Environ(), func(v string) bool { return strings.HasPrefix(v, "GIT_") }), r.env...)
	out, _ := cmd.Output() // the exit code is checked below
	var findings []struct{ Key string }
	must(t, json.Unmarshal(out, &findings))
	for _, f := range findings {
		breaks = append(breaks, f.Key)
	}
	if code := cmd.ProcessState.ExitCode(); code != min(len(breaks), 1) {
		t.Fatalf("breaking exited with %d for %q", code, breaks)
	}
	return program, breaks
}

// A deployment is the queues and the database of one system.
type deployment struct {
	broker, database, prefix string
	db                       *sql.DB
}

// upgrade replaces the order service while flows wait at both its callees. It
// holds them there by running a callee only when they are to move on.
func (d *deployment) upgrade(t *testing.T, first, second string) {
	var err error
	d.db, err = sql.Open("pgx", d.database)
	must(t, err)
	t.Cleanup(func() { d.db.Close() })
	_, err = d.db.ExecContext(t.Context(), "CREATE TABLE steps (step text, version int, order_id bigint, serial bigint)")
	must(t, err)

	old, stock := d.start(t, first, "order"), d.start(t, first, "stock")
	old.place(t, 1)
	d.await(t, "reserved", wave)
	stock.stop(t)
	old.place(t, 1+wave)
	d.await(t, "started", 2*wave)

	// Both versions now share the queues.
	d.start(t, second, "order").place(t, 1+2*wave)
	d.start(t, first, "stock")
	d.await(t, "reserved", 3*wave)

	old.stop(t)
	d.start(t, first, "payment")
}

func (d *deployment) count(t *testing.T, condition string) (n int) {
	t.Helper()
	must(t, d.db.QueryRowContext(t.Context(), "SELECT count(*) FROM steps WHERE "+condition).Scan(&n))
	return n
}

func (d *deployment) await(t *testing.T, step string, flows int) {
	t.Helper()
	testserver.Eventually(t, fmt.Sprintf("%d flows have %s", flows, step), func() bool { return d.count(t, "step = '"+step+"'") == flows })
}

func (d *deployment) inspect(t *testing.T, name string) amqp.Queue {
	t.Helper()
	conn, err := amqp.Dial(d.broker)
	must(t, err)
	defer conn.Close()
	channel, err := conn.Channel()
	must(t, err)
	queue, err := channel.QueueDeclarePassive(d.prefix+name, true, false, false, false, nil)
	must(t, err)
	return queue
}

// A replica is a running program, which the end of the test kills.
type replica struct {
	cmd   *exec.Cmd
	input io.WriteCloser
}

func (d *deployment) start(t *testing.T, program, role string) replica {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), program, role, d.broker, d.database, d.prefix)
	cmd.Stderr = t.Output()
	input, err := cmd.StdinPipe()
	must(t, err)
	output, err := cmd.StdoutPipe()
	must(t, err)
	must(t, cmd.Start())
	t.Cleanup(func() { _ = cmd.Wait() }) // it was killed, or has been waited for
	if _, err := bufio.NewReader(output).ReadString('\n'); err != nil {
		t.Fatalf("%s did not start: %v", role, err)
	}
	return replica{cmd, input}
}

// place sends a wave of orders, numbered from first.
func (r replica) place(t *testing.T, first int) {
	t.Helper()
	for i := range wave {
		_, err := fmt.Fprintln(r.input, first+i)
		must(t, err)
	}
}

func (r replica) stop(t *testing.T) {
	t.Helper()
	must(t, r.input.Close())
	must(t, r.cmd.Wait())
}
