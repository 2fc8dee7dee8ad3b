// Package layering holds the tree to the import rules in docs/architecture.md.
package layering

import (
	"os/exec"
	"strings"
	"testing"
)

const module = "github.com/nodecast/nodecast/"

func TestImportRules(t *testing.T) {
	list := exec.Command("go", "list", "-f", `{{.ImportPath}} {{join .Imports " "}}`, module+"...")
	out, err := list.Output()
	if err != nil || !strings.Contains(string(out), module+"models/nn ") {
		t.Fatalf("go list: %v\n%s", err, out)
	}
	rules := []struct{ from, to, except string }{
		{from: "agent/", to: "aggregator/"},
		{from: "aggregator/", to: "agent/"},
		{from: "common/", to: "agent/"},
		{from: "common/", to: "aggregator/"},
		{from: "models/", to: "agent/"},
		{from: "models/", to: "aggregator/"},
		{from: "models/", to: "common/bus"},
		{from: "models/", to: "common/cli"},
		{from: "models/", to: "net"},
		{from: "models/", to: "log"},
		{from: "models/", to: "github.com/rs/zerolog"},
		{from: "models/", to: "github.com/nats-io/"},
		{from: "", to: "gorgonia.org/tensor", except: "models/nn"},
		{from: "agent/", to: "github.com/nats-io/nats-server"},
	}
	for line := range strings.Lines(strings.ReplaceAll(string(out), module, "")) {
		fields := strings.Fields(line)
		for _, imported := range fields[1:] {
			for _, r := range rules {
				exempt := r.except != "" && strings.HasPrefix(fields[0], r.except)
				if strings.HasPrefix(fields[0], r.from) && strings.HasPrefix(imported, r.to) && !exempt {
					t.Errorf("%s may not import %s", fields[0], imported)
				}
			}
		}
	}
}
