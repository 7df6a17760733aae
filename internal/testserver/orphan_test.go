package testserver

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"testing"
)

const doomedVariable = "TESTSERVER_DOOMED"

func TestNothingOutlivesAKilledProgram(t *testing.T) {
	if os.Getenv(doomedVariable) != "" {
		runDoomed(t)
		return
	}
	t.Parallel()
	_, err := findRabbit()
	Require(t, err)
	_, err = findPostgres()
	Require(t, err)

	child := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$")
	child.Env = append(os.Environ(), doomedVariable+"=1")
	stdin, err := child.StdinPipe()
	check(t, err)
	defer stdin.Close()
	stdout, err := child.StdoutPipe()
	check(t, err)
	check(t, child.Start())

	var boxes []sandbox
	for lines := bufio.NewReader(stdout); len(boxes) < 2; {
		line, _ := lines.ReadString('\n')
		fields := strings.Split(strings.TrimSpace(line), "\t")
		if fields[0] != "sandbox" {
			rest, _ := io.ReadAll(lines)
			t.Fatalf("the child said: %s%s", line, rest)
		}
		box := sandbox{dir: fields[1]}
		for _, number := range fields[2:] {
			box.ports = append(box.ports, port{number: number})
			check(t, port{number: number}.listening(t.Context()))
		}
		boxes = append(boxes, box)
	}

	check(t, child.Process.Kill())
	_ = child.Wait() // reports the kill
	for _, box := range boxes {
		Eventually(t, box.dir+" and its servers are gone", func() bool { return gone(t, &box) })
	}
}

// runDoomed starts both servers, says where they are, and waits to be killed.
func runDoomed(t *testing.T) {
	broker := OwnRabbit(t, RabbitManagement())
	for _, box := range []*sandbox{broker.box, OwnPostgres(t).box} {
		fmt.Print("sandbox\t", box.dir)
		for _, p := range box.ports {
			if p != broker.amqps && p != broker.stomp { // nothing listens there without RabbitTLS and RabbitSTOMP
				fmt.Print("\t", p.number)
			}
		}
		fmt.Println()
	}
	_, _ = io.Copy(io.Discard, os.Stdin)
}
