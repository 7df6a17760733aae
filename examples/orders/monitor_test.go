package main

import (
	"bufio"
	"io"
	"net/http"
	"net/url"
	"strings"
	"syscall"
	"testing"

	"github.com/matsgen/matsgen/internal/testserver"
)

func TestReissuedOrderIsPaid(t *testing.T) {
	t.Parallel()
	cmd := program(t, "-monitor", "-port", "0")
	stdout, err := cmd.StdoutPipe()
	testserver.Require(t, err)
	testserver.Require(t, cmd.Start())
	lines := bufio.NewScanner(stdout)
	lastWordOf := func(text string) string {
		for lines.Scan() {
			if words := strings.Fields(lines.Text()); strings.Contains(lines.Text(), text) {
				return words[len(words)-1]
			}
		}
		t.Fatalf("the program never printed %q", text)
		return ""
	}
	body := func(response *http.Response, err error) string {
		testserver.Require(t, err)
		defer response.Body.Close()
		text, err := io.ReadAll(response.Body)
		testserver.Require(t, err)
		return string(text)
	}

	monitor, inspection := lastWordOf("The monitor"), lastWordOf("own page")
	testserver.Eventually(t, "an order has died", func() bool {
		return strings.Contains(body(http.Get(monitor+"dead?endpoint=Payment.charge")), "-0003: the card issuer answered 503")
	})
	body(http.PostForm(monitor+"letters", url.Values{"action": {"reissue"}, "endpoint": {"Payment.charge"}, "all": {"1"}, "confirmed": {"1"}}))
	if paid := lastWordOf("-0003: paid"); paid != "156.00" {
		t.Errorf("the order paid %s", paid)
	}
	if page := body(http.Get(inspection)); !strings.Contains(page, "Order.place") {
		t.Errorf("the service's page is %s", page)
	}
	testserver.Require(t, cmd.Process.Signal(syscall.SIGTERM))
	if err := cmd.Wait(); err != nil {
		t.Errorf("it did not stop cleanly: %v", err)
	}
}
