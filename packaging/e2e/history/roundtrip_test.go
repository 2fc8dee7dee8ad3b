//go:build e2e

package history

import (
	"fmt"
	"os"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/nodecast/nodecast/packaging/e2e/harness"
)

func TestLoadTwiceThenExport(t *testing.T) {
	nodecast, fleet := harness.Binary(t, "nodecast"), t.TempDir()
	start := time.Now().Add(-15 * 24 * time.Hour).Truncate(time.Hour)
	harness.Run(t, nodecast, "simulate", fleet, "--nodes", "100", "--days", "14", "--start", start.Format(time.RFC3339))
	nodes, err := os.ReadFile(fleet + "/nodes.csv")
	harness.Must(t, err)
	harness.WriteFile(t, fleet+"/nodes.csv", strings.Replace(string(nodes), ",r01,", ",=1+1,", 1))

	a := harness.Serve(t)
	a.Run(t, "load", fleet)
	models := a.Run(t, "models", "--format", "csv")
	if strings.Count(models, "\n") != 2 {
		t.Errorf("loading should train one model:\n%s", models)
	}
	csv, again, parquet := t.TempDir(), t.TempDir(), t.TempDir()
	a.Run(t, "export", csv)
	_ = a.Stop(syscall.SIGKILL) // it ends by the signal
	a.Restart(t)
	a.Run(t, "load", fleet)
	a.Run(t, "load", csv)
	a.Run(t, "export", again)
	a.Run(t, "export", parquet, "--format", "parquet")
	if after := a.Run(t, "models", "--format", "csv"); after != models {
		t.Errorf("loading again changed the models to\n%s", after)
	}
	for _, name := range []string{"samples", "nodes", "failures", "events"} {
		got := rowsOf(t, csv, name)
		if name != "events" && len(got) != len(rowsOf(t, fleet, name)) {
			t.Errorf("%s: %d rows came out of %d", name, len(got), len(rowsOf(t, fleet, name)))
		}
		if fmt.Sprint(got) != fmt.Sprint(rowsOf(t, again, name)) || fmt.Sprint(got) != fmt.Sprint(rowsOf(t, parquet, name)) {
			t.Errorf("%s differs after loading again, or in Parquet", name)
		}
	}
	want, _ := strconv.ParseFloat(rowsOf(t, fleet, "samples")[0]["mem_available"], 64)
	if got := rowsOf(t, csv, "samples")[0]; !near(got["mem_available"], want) {
		t.Errorf("%v came out as %v", want, got)
	}
	written, err := os.ReadFile(csv + "/nodes.csv")
	harness.Must(t, err)
	if !strings.Contains(string(written), ",'=1+1,") || rowsOf(t, csv, "nodes")[0]["rack"] != "=1+1" {
		t.Errorf("the formula did not stay text: %.200s", written)
	}
	harness.Run(t, nodecast, "backtest", parquet, "--horizon", "24h", "--every", "24h")
}
