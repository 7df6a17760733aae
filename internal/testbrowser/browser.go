// Package testbrowser drives the installed Chromium in tests. The browser
// resolves no names, so it reaches only 127.0.0.1.
package testbrowser

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"testing"
	"time"

	"github.com/chromedp/chromedp"

	"github.com/matsgen/matsgen/internal/testserver"
)

// patience is long because tests run under heavy load.
const patience = 3 * time.Minute

// Start returns the context of a browser that ends with the test.
func Start(t *testing.T) context.Context {
	t.Helper()
	path, err := "", fmt.Errorf("a browser is %w (Debian: chromium)", testserver.ErrNotInstalled)
	for _, name := range []string{"chromium", "chromium-browser", "google-chrome"} {
		if found, missing := exec.LookPath(name); missing == nil && path == "" {
			path, err = found, nil
		}
	}
	testserver.Require(t, err)
	options := append(chromedp.DefaultExecAllocatorOptions[:], chromedp.ExecPath(path), chromedp.StartTimeout(patience),
		chromedp.WindowSize(1280, 900), chromedp.DisableGPU, chromedp.Flag("no-sandbox", os.Geteuid() == 0),
		chromedp.Flag("disable-component-update", true), chromedp.Flag("disable-quic", true),
		// Each window would otherwise render pages of its own for the address bar and the toolbar.
		chromedp.Flag("disable-features", "Translate,WebUIOmniboxPopup,WebUIOmniboxAimPopup,InitialWebUI,WebUIReloadButton,PreloadTopChromeWebUI"),
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"))
	ctx, cancel := chromedp.NewExecAllocator(context.WithoutCancel(t.Context()), options...)
	t.Cleanup(cancel)
	ctx, cancel = chromedp.NewContext(ctx)
	t.Cleanup(cancel)
	testserver.Require(t, chromedp.Do(ctx))
	return ctx
}

// A Tab fails its test if a script throws, or the page's policy blocks something.
type Tab struct {
	t   *testing.T
	ctx context.Context
}

// Open shows a page in a new tab, which closes with the test.
func Open(browser context.Context, t *testing.T, url string) Tab {
	t.Helper()
	ctx, cancel := chromedp.NewContext(browser, chromedp.WithNewWindow(true)) // a hidden page does not refresh
	testserver.Require(t, chromedp.Do(ctx))
	console, done := chromedp.Console(ctx), make(chan struct{})
	go func() {
		defer close(done)
		for message, err := range console {
			if err == nil && t.Context().Err() == nil { // Once the test has ended, its servers may close before the tab.
				t.Errorf("the console says: %+v", message)
			}
		}
	}()
	t.Cleanup(func() {
		cancel()
		<-done
	})
	b := Tab{t, ctx}
	b.Do(chromedp.Navigate(url))
	return b
}

// Context returns the tab's context, for calling chromedp directly.
func (b Tab) Context() context.Context { return b.ctx }

// Do runs steps, and ends the test if one fails.
func (b Tab) Do(steps ...chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	ctx, cancel := context.WithTimeout(b.ctx, patience)
	defer cancel()
	if err := chromedp.Do(ctx, steps...); err != nil {
		b.t.Fatal(err)
	}
}

// Eval returns the value of an expression, as text.
func (b Tab) Eval(expression string) string {
	b.t.Helper()
	text, err := chromedp.Run(b.ctx, chromedp.Evaluate[string](`String(`+expression+`)`))
	if err != nil {
		b.t.Fatal(err)
	}
	return text
}

// Until waits for an expression to be true. It outlasts the page's navigations,
// during which evaluating fails.
func (b Tab) Until(expression string) {
	b.t.Helper()
	testserver.Eventually(b.t, expression, func() bool {
		ok, _ := chromedp.Run(b.ctx, chromedp.Evaluate[bool](`document.readyState === "complete" && Boolean(`+expression+`)`))
		return ok
	})
}

// See waits until each text is in some element that matches the selector.
func (b Tab) See(selector string, texts ...string) {
	b.t.Helper()
	for _, text := range texts {
		b.Until(fmt.Sprintf(`[...document.querySelectorAll(%q)].some(e => e.textContent.includes(%q))`, selector, text))
	}
}

// Click waits for an element, and clicks it.
func (b Tab) Click(selector string) {
	b.t.Helper()
	b.See(selector, "")
	b.Do(chromedp.Click(chromedp.CSS(selector)))
}
