//go:build e2e

// Package dashboard tests the dashboard in real Chromium.
package dashboard

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/chromedp/cdproto/input"
	"github.com/chromedp/cdproto/network"
	"github.com/chromedp/chromedp"

	"github.com/nodecast/nodecast/packaging/e2e/harness"
)

const patience = time.Minute

// tab is a browser's page, with all that it has requested and logged.
type tab struct {
	t      testing.TB
	ctx    context.Context
	origin string

	requests []string
	logged   []chromedp.ConsoleMessage
}

func launch(t testing.TB) *tab {
	ctx, stop := chromedp.NewExecAllocator(context.Background(), append(chromedp.DefaultExecAllocatorOptions[:],
		chromedp.ExecPath(harness.Need(t, "chromium")), chromedp.DisableGPU, chromedp.IgnoreCertErrors, chromedp.WindowSize(1280, 600),
		chromedp.Flag("disable-quic", true), chromedp.Flag("disable-component-update", true))...)
	t.Cleanup(stop)
	b := &tab{t: t}
	b.ctx, stop = chromedp.NewContext(ctx)
	t.Cleanup(stop)
	b.do(chromedp.Navigate("about:blank"))
	return b
}

// browse opens a tab. The test fails if that calls another origin, or logs
// anything but failed requests whose text has one of the expected parts.
func browse(t testing.TB, origin string, expected ...string) *tab {
	b := launch(t)
	b.origin = origin
	ctx, stop := context.WithCancel(b.ctx)
	var listening sync.WaitGroup
	requests, console := chromedp.Events(ctx, network.RequestWillBeSent), chromedp.Console(ctx)
	listening.Go(func() {
		for r, err := range requests {
			if err == nil {
				b.requests = append(b.requests, r.Request.URL)
			}
		}
	})
	listening.Go(func() {
		for message, err := range console {
			if err == nil {
				b.logged = append(b.logged, message)
			}
		}
	})
	t.Cleanup(func() {
		stop()
		listening.Wait()
		b.audit(expected)
	})
	return b
}

func (b *tab) audit(expected []string) {
	if len(b.requests) == 0 {
		b.t.Error("no request was seen")
	}
	for _, url := range b.requests {
		if !strings.HasPrefix(url, b.origin+"/") {
			b.t.Errorf("the page requested %s", url)
		}
	}
	for _, m := range b.logged {
		if m.Source != "network" || !slices.ContainsFunc(expected, func(part string) bool { return strings.Contains(m.Text, part) }) {
			b.t.Errorf("the console has %s: %s (%s:%d)", m.Type, m.Text, m.URL, m.Line+1)
		}
	}
}

func (b *tab) do(steps ...chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	harness.Must(b.t, chromedp.Do(b.ctx, steps...))
}

// open loads the page afresh, as a pasted link does.
func (b *tab) open(fragment string) {
	b.t.Helper()
	b.do(chromedp.Navigate("about:blank"), chromedp.Navigate(b.origin+"/#/"+fragment))
}

func (b *tab) press(keys string) {
	b.t.Helper()
	b.do(chromedp.KeyEvent(keys))
}

// shortcut presses a key as a keyboard does. Unlike with press, the page can keep its character from being typed.
func (b *tab) shortcut(key string) {
	b.t.Helper()
	_, err := chromedp.Call(b.ctx, input.DispatchKeyEvent, input.DispatchKeyEventParams{Type: "keyDown", Key: key, Text: key})
	harness.Must(b.t, err)
}

func (b *tab) eval(script string) string {
	b.t.Helper()
	out, err := chromedp.Run(b.ctx, chromedp.Evaluate[string]("(async () => String(await ("+script+")))()", chromedp.EvalAwaitPromise))
	harness.Must(b.t, err)
	return out
}

// until waits for an expression to be true.
func (b *tab) until(script string) {
	b.t.Helper()
	harness.Eventually(b.t, patience, func() error {
		if b.eval("Boolean("+script+")") != "true" {
			return fmt.Errorf("%s is false at %s, which shows:\n%s", script, b.eval("location.hash"), b.eval("document.body.innerText"))
		}
		return nil
	})
}

// shows waits until all has loaded, and the page has each text.
func (b *tab) shows(texts ...string) {
	b.t.Helper()
	for _, text := range texts {
		b.until(fmt.Sprintf(`!document.querySelector('.loading, .loading-next') && document.body.innerText.includes(%q)`, text))
	}
}

// click follows the first link that has a text.
func (b *tab) click(text string) {
	b.t.Helper()
	link := fmt.Sprintf(`[...document.links].find((a) => a.textContent.includes(%q))`, text)
	b.until(link)
	b.eval(link + ".click()")
}
