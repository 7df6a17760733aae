package main

import (
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"time"
)

// cpuTimes is the processor time of each party. Without /proc the servers' is zero.
type cpuTimes struct{ Program, Broker, Database time.Duration }

func (c cpuTimes) minus(o cpuTimes) cpuTimes {
	return cpuTimes{c.Program - o.Program, c.Broker - o.Broker, c.Database - o.Database}
}

func (c cpuTimes) per(n float64) cpuTimes {
	if n == 0 {
		return cpuTimes{}
	}
	share := func(d time.Duration) time.Duration { return time.Duration(float64(d) / n) }
	return cpuTimes{share(c.Program), share(c.Broker), share(c.Database)}
}

// readCPU is for a run's process. It tells the benchmark's servers from others
// by their descent from its parent.
func readCPU() cpuTimes {
	all := readProcesses()
	total := cpuTimes{Program: ownCPU()}
	benchmark := os.Getppid()
	for _, p := range all {
		ancestor := p.parent
		for ancestor != 0 && ancestor != benchmark {
			ancestor = all[ancestor].parent
		}
		if ancestor == 0 {
			continue
		}
		switch p.name {
		case "beam.smp", "nats-server":
			total.Broker += p.cpu
		case "postgres", "mysqld", "mariadbd":
			total.Database += p.cpu
		}
	}
	return total
}

func ownCPU() time.Duration {
	var usage syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &usage) // fails only on a bad argument
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

type process struct {
	name   string
	parent int
	cpu    time.Duration // with that of children that have ended
}

func readProcesses() map[int]process {
	const tick = 10 * time.Millisecond // fixed by the kernel's interface
	all := map[int]process{}
	paths, _ := filepath.Glob("/proc/[0-9]*/stat")
	for _, path := range paths {
		text, _ := os.ReadFile(path) // the process may have ended
		pid, rest, _ := strings.Cut(string(text), " (")
		end := strings.LastIndex(rest, ") ")
		if end < 0 {
			continue
		}
		fields := strings.Fields(rest[end+1:])
		p := process{name: rest[:end], parent: number(fields[1])}
		for _, ticks := range fields[11:15] {
			p.cpu += time.Duration(number(ticks)) * tick
		}
		all[number(pid)] = p
	}
	return all
}

// procValue returns the first value of a key in a file of "key: value" lines.
func procValue(path, key string) string {
	text, _ := os.ReadFile(path)
	for line := range strings.Lines(string(text)) {
		if name, value, _ := strings.Cut(line, ":"); strings.TrimSpace(name) == key {
			return strings.TrimSpace(value)
		}
	}
	return ""
}

// peakResidentMB returns the most memory that this process has held.
func peakResidentMB() int {
	return number(strings.TrimSuffix(procValue("/proc/self/status", "VmHWM"), " kB")) * 1024 / 1e6
}

func number(text string) int {
	n, _ := strconv.Atoi(text)
	return n
}
