// Bench times matsgen on made-up modules, against a bare go/packages load and stringer.
//
//	go run ./gen/internal/bench
//
// Each figure is the median of several runs of a whole process, with a warm
// build cache. The programs that are compared take turns.
package main

import (
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"golang.org/x/tools/go/packages"
)

func main() {
	bare := flag.Bool("load", false, "be the bare load of ./...")
	flag.Parse()
	run := bench
	if *bare {
		run = load
	}
	if err := run(); err != nil {
		log.Fatal(err)
	}
}

// load asks for the least that a generator could work with: types and comments.
func load() error {
	pkgs, err := packages.Load(&packages.Config{Mode: packages.NeedName | packages.NeedTypes | packages.NeedSyntax}, "./...")
	if err == nil && packages.PrintErrors(pkgs) > 0 {
		err = errors.New("the module has errors")
	}
	return err
}

func bench() error {
	dir, err := os.MkdirTemp("", "matsgen-bench")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	self, err := os.Executable()
	if err != nil {
		return err
	}
	if _, err := (program{args: []string{"go", "build", "-o", dir, modulePath + "/cmd/matsgen", "golang.org/x/tools/cmd/stringer"}}).run(); err != nil {
		return err
	}
	matsgen, stringer := filepath.Join(dir, "matsgen"), filepath.Join(dir, "stringer")
	small, large := filepath.Join(dir, "small"), filepath.Join(dir, "large")
	if err := errors.Join(writeModule(small, 1_000, matsgen), writeModule(large, 10_000, matsgen)); err != nil {
		return err
	}

	bare := program{"go/packages", small, []string{self, "-load"}}
	one := filepath.Join(small, "service0")
	enum := program{"stringer", one, []string{stringer, "-type", "Phase", "-output", filepath.Join(dir, "phase.go")}}
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "command\tinput\twall\tCPU\tagainst\twall\tCPU\twall ratio\tCPU ratio\ttarget")
	for _, command := range [][]string{{}, {"check"}, {"breaking", "-against", "HEAD"}} {
		args := func(pattern string) []string { return slices.Concat([]string{matsgen}, command, []string{pattern}) }
		thousand := program{"1,000 endpoints", small, args("./...")}
		for _, row := range []struct {
			subject, reference program
			target             float64
			runs               int
		}{
			{thousand, bare, 1.5, 5},
			{program{"10,000 endpoints", large, args("./...")}, thousand, 12, 3},
			{program{"one package", one, args(".")}, enum, 1, 15},
		} {
			costs, err := medians(row.runs, row.subject, row.reference)
			if err != nil {
				return err
			}
			a, b := costs[0], costs[1]
			fmt.Fprintf(table, "%s\t%s\t%s\t%s\t%s\t%.2f\t%.2f\t%g\n", append(command, "generate")[0], row.subject.name, a, row.reference.name, b,
				a.wall.Seconds()/b.wall.Seconds(), a.cpu.Seconds()/b.cpu.Seconds(), row.target)
		}
	}
	return table.Flush()
}

type program struct {
	name, dir string
	args      []string
}

// A cost includes that of child processes.
type cost struct{ wall, cpu time.Duration }

func (c cost) String() string {
	return fmt.Sprintf("%d ms\t%d ms", c.wall.Milliseconds(), c.cpu.Milliseconds())
}

func (p program) run() (cost, error) {
	cmd := exec.Command(p.args[0], p.args[1:]...)
	cmd.Dir = p.dir
	// Under a git hook, variables such as GIT_DIR would point git at the real checkout.
	cmd.Env = slices.DeleteFunc(cmd.Environ(), func(v string) bool { return strings.HasPrefix(v, "GIT_") })
	start := time.Now()
	if out, err := cmd.CombinedOutput(); err != nil {
		return cost{}, fmt.Errorf("%s: %w\n%s", cmd, err, out)
	}
	return cost{time.Since(start), cmd.ProcessState.UserTime() + cmd.ProcessState.SystemTime()}, nil
}

func medians(runs int, programs ...program) ([]cost, error) {
	walls, cpus := make([][]time.Duration, len(programs)), make([][]time.Duration, len(programs))
	for range 1 + runs {
		for i, p := range programs {
			c, err := p.run()
			if err != nil {
				return nil, err
			}
			walls[i], cpus[i] = append(walls[i], c.wall), append(cpus[i], c.cpu)
		}
	}
	median := func(all []time.Duration) time.Duration {
		return slices.Sorted(slices.Values(all[1:]))[runs/2] // the first run warms the cache
	}
	costs := make([]cost, len(programs))
	for i := range costs {
		costs[i] = cost{median(walls[i]), median(cpus[i])}
	}
	return costs, nil
}
