//go:build e2e

package dashboard

import (
	"flag"
	"fmt"
	"strconv"
	"testing"

	"github.com/chromedp/chromedp"

	"github.com/nodecast/nodecast/packaging/e2e/harness"
)

var benchServer = flag.String("server", "", "`URL` of a running aggregator on loopback to time, in place of the demo")

// BenchmarkViews times each view from the click until all its parts are drawn, with nothing cached.
func BenchmarkViews(b *testing.B) {
	address := *benchServer
	if address == "" {
		address = startDemo(b)
	}
	page := launch(b)
	page.origin = address
	page.do(chromedp.EmulateViewport(1280, 900))
	page.open("nodes")
	page.shows("Raised by")
	node := page.eval(`document.querySelector('a.node').hash`)
	views := map[string]string{"now": "#/now", "where": "#/where", "nodes": "#/nodes", "node": node, "trust": "#/trust", "actions": "#/actions"}
	total := map[string]float64{}
	for b.Loop() {
		for name, fragment := range views {
			page.open("none")
			page.shows("There is no such view")
			took, err := strconv.ParseFloat(page.eval(fmt.Sprintf(`new Promise((done) => {
				const start = performance.now();
				const look = () => (document.querySelector('.loading') ? requestAnimationFrame(look) : setTimeout(() => done(performance.now() - start)));
				location.hash = %q;
				requestAnimationFrame(look);
			})`, fragment)), 64)
			harness.Must(b, err)
			total[name] += took
		}
	}
	for name, took := range total {
		b.ReportMetric(took/float64(b.N), name+"-ms")
	}
	b.ReportMetric(0, "ns/op")
}
