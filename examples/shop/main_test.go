package main

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/chromedp/chromedp"

	"github.com/matsgen/matsgen/internal/testbrowser"
	"github.com/matsgen/matsgen/internal/testserver"
)

// esbuild drops the types unread, so only this checks them.
func TestPageFitsTheGeneratedTypes(t *testing.T) {
	t.Parallel()
	tsc := filepath.Join(testserver.NodeModules(t, "typescript"), "typescript", "bin", "tsc")
	if out, err := exec.CommandContext(t.Context(), "node", tsc, "--strict", "--project", "page").CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
}

func TestHelpPrintsTheUsageAndOpensNoShop(t *testing.T) {
	t.Parallel()
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	cmd := exec.CommandContext(ctx, os.Args[0], "-h")
	cmd.Env = append(os.Environ(), "SHOP_TEST_ROLE=example")
	_, err := cmd.StdinPipe() // The example runs only while its input is open.
	testserver.Require(t, err)
	if out, err := cmd.CombinedOutput(); err != nil || string(out) != usage+"\n" {
		t.Errorf("got %q and %v", out, err)
	}
}

func TestInBrowser(t *testing.T) {
	t.Parallel()
	browser := testbrowser.Start(t)
	t.Run("example", func(t *testing.T) {
		t.Parallel()
		useTheExample(browser, t)
	})
	t.Run("replicas", func(t *testing.T) {
		t.Parallel()
		surviveFaults(browser, t)
	})
}

// A page is the shop in a tab.
type page struct{ testbrowser.Tab }

func (p page) order(product, card string) {
	p.See("button:enabled", "Place order")
	// A script, unlike the mouse, cannot miss a product while the list is drawn again.
	p.Eval(`Object.assign(document.forms[0].product, {value: "` + product + `"}), document.forms[0].card.value = "` + card + `"`)
	p.Click("button")
}

// texts returns the text of the elements that match, with commas between.
func (p page) texts(selector string) string {
	return p.Eval(`[...document.querySelectorAll("` + selector + `")].map(e => e.textContent)`)
}

// useTheExample runs the program as a reader would, without servers.
func useTheExample(browser context.Context, t *testing.T) {
	example := startReplica(t, "example")
	p := page{testbrowser.Open(browser, t, example.url.String())}
	t.Cleanup(func() { // It must stop cleanly while the socket is open.
		testserver.Require(t, example.cmd.Process.Signal(os.Interrupt))
		testserver.Require(t, example.cmd.Wait())
	})
	p.See("#status", "connected")
	p.order("Coffee", "good")
	p.See("#answer", "is paid: €9.00")
	p.order("Honey", "good")
	p.See("#answer code", "out-of-stock")
	p.order("Coffee", "declined")
	p.See("#answer code", "declined")
	p.Until(`document.querySelectorAll("#events li").length === 9`)

	const steps = "placed,reserved,declined,released,placed,out-of-stock,placed,reserved,paid"
	if got := p.texts(".steps li"); got != steps {
		t.Errorf("the page shows the steps %s, want %s", got, steps)
	}
	p.Do(chromedp.EmulateViewport(320, 640), chromedp.Reload())
	p.See("#products", "Coffee€9.002 left")
	p.See("#orders", "paid")
	if got := p.texts(".steps li"); got != steps {
		t.Errorf("after a reload the page shows the steps %s, want %s", got, steps)
	}
	if p.Eval(`document.documentElement.scrollWidth > innerWidth`) != "false" {
		t.Error("the page is wider than a phone")
	}
}
