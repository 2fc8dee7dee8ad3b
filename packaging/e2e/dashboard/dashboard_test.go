//go:build e2e

package dashboard

import (
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/nodecast/nodecast/packaging/e2e/harness"
)

// Each would show as an element, or break a URL or a command, if it were not kept as text.
const (
	oddName  = `<img src=x onerror=alert(1)> 'a/b'?#&%41`
	oddLabel = `"><i id=markup>r&amp;1=2,3</i>`
	oddText  = `</td><i id=markup>ticket</i>`
)

// front passes requests on to an aggregator, but for those that a test answers itself.
func front(t *testing.T, target string, own func(http.ResponseWriter, *http.Request) bool) http.Handler {
	to, err := url.Parse(target)
	harness.Must(t, err)
	proxy := httputil.NewSingleHostReverseProxy(to)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !own(w, r) {
			proxy.ServeHTTP(w, r)
		}
	})
}

func TestFromAnEmptyFleetToALostServer(t *testing.T) {
	server := harness.Serve(t)
	b := browse(t, server.URL, "ERR_CONNECTION", "ERR_EMPTY_RESPONSE", "404", "503")
	b.open("")
	b.shows("No node has reported yet", "nodecast token")
	b.press("4")
	b.shows("No model has been trained")
	b.press("5")
	b.shows("Nothing has been done")
	b.press("1")

	config := harness.WriteFile(t, filepath.Join(t.TempDir(), "agent.toml"), fmt.Sprintf("[labels]\nrack = %q\n", oddLabel))
	harness.Start(t, nil, harness.Binary(t, "nodecast-agent"), "run", "--state", server.Join(t, oddName), "--config", config)
	b.shows("What needs me now?")
	server.Run(t, "failures", "add", oddName, "--cause", oddText, "--evidence", oddText)
	server.Run(t, "pause", "--reason", oddText)
	asText := func(texts ...string) {
		t.Helper()
		b.shows(texts...)
		b.until(`!document.querySelector('#markup, main img')`)
	}
	asText("Rejuvenation is paused", oddText)
	b.press("5")
	asText("whole fleet", oddText)
	b.press("2")
	asText("Heat map", oddLabel, oddName, oddText)
	b.click(oddLabel)
	asText("rack="+oddLabel, oddName)
	b.click(oddName)
	asText("Why this node?", oddName, oddLabel, oddText)
	b.do(chromedp.Reload())
	asText("Why this node?", oddName, "mem_")

	offered := b.eval(`[...document.querySelectorAll('.command code')].at(-1).textContent`)
	if got := harness.Run(t, "sh", "-c", `nodecast() { printf %s "$3"; }; `+offered); got != oddName {
		t.Errorf("a shell reads %s as being about %q", offered, got)
	}

	harness.Must(t, server.Stop(syscall.SIGTERM))
	b.shows("Cannot reach the aggregator", oddName)
	server.Restart(t)
	b.until(`!document.body.innerText.includes('Cannot reach')`)
	b.open("node?name=nobody")
	b.shows("No node has reported under this name")
}

// startDemo gives the address of a new demo.
func startDemo(t testing.TB) string {
	demo := harness.Start(t, []string{"TMPDIR=" + t.TempDir()}, harness.Binary(t, "nodecast"), "demo", "--nodes", "200", "--listen", "127.0.0.1:0")
	var address []string
	harness.Eventually(t, 5*patience, func() error {
		if address = regexp.MustCompile(`Dashboard: +(\S+)`).FindStringSubmatch(demo.Output()); address == nil {
			return errors.New("the demo has printed no address")
		}
		return nil
	})
	t.Cleanup(func() { harness.Must(t, demo.Stop(syscall.SIGINT)) })
	return address[1]
}

func TestDemo(t *testing.T) {
	address := startDemo(t)
	t.Run("views", func(t *testing.T) { views(browse(t, address)) })
	t.Run("keyboard", func(t *testing.T) { keyboard(browse(t, address)) })
	t.Run("large and stale", func(t *testing.T) { largeAndStale(t, address) })
}

func views(b *tab) {
	b.open("")
	b.click("sim-")
	b.shows("Why this node?")
	node := strings.TrimPrefix(b.eval("location.hash"), "#/")
	for _, width := range []int64{1280, 360} {
		b.do(chromedp.EmulateViewport(width, 700))
		for fragment, texts := range map[string][]string{
			"now":             {"Time left", "simulated.service", "Only observed"},
			"where":           {"r07", "Latest failures"},
			"where?by=model":  {"m128"},
			"nodes?offset=25": {"26–50 of"},
			node:              {"Expected an hour before", "Forecast", "Rank over time", "others with rack", "restart simulated.service"},
			"trust":           {"Serving", "Past failures alone"},
			"actions":         {"Only observed", "No node holds a permit"},
		} {
			b.open(fragment)
			b.shows(append(texts, "Simulated data")...)
			b.until(`document.documentElement.scrollWidth <= innerWidth && !/undefined|NaN|\[object/.test(document.body.innerHTML)`)
		}
	}
	const background = `getComputedStyle(document.body).backgroundColor`
	before := b.eval(background)
	b.do(chromedp.Click(chromedp.CSS(".theme")), chromedp.Reload())
	b.until(fmt.Sprintf("%s !== %q", background, before))
}

func keyboard(b *tab) {
	b.open("nodes")
	b.shows("1–25 of")
	b.press(strings.Repeat("j", 20))
	const place = `[document.activeElement.textContent, scrollY > 0, document.activeElement.matches('a.node')].join()`
	before := b.eval(place)
	const updates = `performance.getEntriesByType('resource').filter((r) => r.name.includes('overview/nodes')).length`
	b.until(fmt.Sprintf("%s > 1 + %s", updates, b.eval(updates)))
	if after := b.eval(place); after != before || !strings.HasSuffix(after, "true,true") {
		b.t.Errorf("updates moved the focus or the scroll from %s to %s", before, after)
	}

	// A row keeps its focus when the ranking turns round.
	if got := b.eval(`import('./static/dom.js').then(({h, mount}) => {
		const list = document.body.appendChild(document.createElement('div'));
		const show = (keys) => mount(list, () => [...keys].map((key) => h('button', {key}, key)));
		show('abcd');
		list.children[2].focus();
		return ['cxa', 'dabc', 'bcd'].map((keys) => (show(keys), list.textContent + document.activeElement.textContent));
	})`); got != "cxac,dabcc,bcdc" {
		b.t.Errorf("reordered lists and their focus: %s", got)
	}

	b.open("")
	b.shows("What needs me now?")
	b.shortcut("/")
	b.press("R03-n0")
	b.shows("9 of")
	b.press("7" + kb.Enter)
	b.shows("Why this node?", "sim-r03-n07", "Forecast")
	b.do(chromedp.Focus(chromedp.CSS(".plot")))
	b.press(kb.Home)
	b.until(`/Observed [\d.]+ GiB/.test(document.querySelector('.readout')?.textContent)`)
	b.eval("history.back()")
	b.until(`document.querySelector('.search input').value === 'R03-n07'`)
}

// largeAndStale answers for the aggregator, with what a demo cannot come to.
func largeAndStale(t *testing.T, target string) {
	const racks = 25_000
	column := func(item func(int) string) string {
		items := make([]string, racks)
		for i := range items {
			items[i] = item(i)
		}
		return "[" + strings.Join(items, ",") + "]"
	}
	zeros := column(func(int) string { return "0" })
	heat := fmt.Sprintf(`{"groups":%d,"values":%s,"nodes":%s,"risk":%s,"running_out":%s,"absent":%[5]s}`, racks,
		column(func(i int) string { return fmt.Sprintf(`"r%d"`, i) }), column(func(int) string { return "20" }),
		column(func(i int) string { return fmt.Sprint(float64(i) / racks / 10) }), zeros)
	summary, err := harness.Get(target + "/api/v1/overview")
	harness.Must(t, err)
	answers := map[string]string{
		"/api/v1/overview/heat": heat,
		"/api/v1/overview":      strings.Replace(summary, `"nodes":`, `"stale":"the ranking is 9m0s old","nodes":`, 1),
		"/api/v1/models": `{"serving":0,"failures":9,"verdicts":[{"time":"2027-01-01T00:00:00Z","version":0,"nodes":200,"failed":0},
			{"time":"2027-01-02T00:00:00Z","version":0,"nodes":200,"failed":4,
			 "model":{"average_precision":0.5,"caught":3,"healthy_gain":1},"baseline":{"average_precision":0.1,"caught":1,"healthy_gain":0.5}}]}`,
	}
	site := httptest.NewServer(front(t, target, func(w http.ResponseWriter, r *http.Request) bool {
		answer, own := answers[r.URL.Path]
		if own {
			_, _ = io.WriteString(w, answer) // fails only if the page has moved on
		}
		return own
	}))
	t.Cleanup(site.Close)
	b := browse(t, site.URL)
	b.open("where")
	b.shows("25,000 groups", "r24999", "The ranking is stale")
	b.until(`document.querySelectorAll('*').length < 1000 && document.querySelector('canvas').getContext('2d').getImageData(1, 1, 1, 1).data[3] === 255`)
	b.do(chromedp.Focus(chromedp.CSS("canvas")))
	b.press(strings.Repeat(kb.ArrowRight, 3) + kb.Enter)
	b.shows("rack=r2")
	b.press("4")
	b.shows("the top 5% of the ranking held 75%", "past failures alone held 25%")
}

func TestOffLoopbackItAsksForTheToken(t *testing.T) {
	_, port, err := net.SplitHostPort(harness.FreeAddr(t))
	harness.Must(t, err)
	state := filepath.Join(t.TempDir(), "state")
	harness.Start(t, nil, harness.Binary(t, "nodecast"), "serve", "--state", state, "--listen", ":"+port, "--nats-listen", "127.0.0.1:0", "--config", os.DevNull)
	harness.Eventually(t, patience, func() error {
		_, err := harness.Try(harness.Binary(t, "nodecast"), "permits", "--state", state)
		return err
	})
	token, err := os.ReadFile(filepath.Join(state, "read.token"))
	harness.Must(t, err)

	b := browse(t, "https://127.0.0.1:"+port, "401")
	b.open("actions")
	b.shows("Enter the read token")
	enter := func(text string) {
		b.do(chromedp.SendKeys(chromedp.CSS("[name=token]"), text+kb.Enter))
	}
	enter("wrong")
	b.shows("That token was refused")
	enter(strings.TrimSpace(string(token)))
	b.shows("Nothing has been done")
	b.do(chromedp.Reload())
	b.shows("Nothing has been done")
	b.until(`localStorage.length === 0 && document.cookie === '' && location.href.endsWith('/#/actions')`)
	b.do(chromedp.Click(chromedp.CSS("footer button")))
	b.shows("Enter the read token")
}

func TestAnotherOriginReadsNothing(t *testing.T) {
	server := harness.Serve(t)
	// The page calls through a relay, to show that the aggregator refuses, whatever the browser would hide.
	var refused, asked atomic.Int32
	relay := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		answer := httptest.NewRecorder()
		front(t, server.URL, func(http.ResponseWriter, *http.Request) bool { return false }).ServeHTTP(answer, r)
		if asked.Add(1); answer.Code == http.StatusForbidden {
			refused.Add(1)
		}
		w.WriteHeader(answer.Code)
	}))
	t.Cleanup(relay.Close)
	other := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		_, _ = io.WriteString(w, "<!doctype html><title>Another site</title>") // the test fails without it
	}))
	t.Cleanup(other.Close)

	b := launch(t)
	fetch := func(base, mode string) string {
		return b.eval(fmt.Sprintf(`fetch(%q, {mode: %q}).then((r) => r.text(), () => 'failed')`, base+"/api/v1/overview", mode))
	}
	b.do(chromedp.Navigate(server.URL))
	if got := fetch(server.URL, "cors"); !strings.Contains(got, "counts") {
		t.Fatalf("the dashboard's own origin read %q", got)
	}
	b.do(chromedp.Navigate(other.URL))
	for _, mode := range []string{"cors", "no-cors"} {
		if got := fetch(server.URL, mode); got != "failed" {
			t.Errorf("in mode %s, another origin read %q", mode, got)
		}
		fetch(relay.URL, mode)
	}
	if asked.Load() != 2 || refused.Load() != 2 {
		t.Errorf("the aggregator refused %d of %d calls", refused.Load(), asked.Load())
	}
}
