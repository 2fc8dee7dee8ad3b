//go:build e2e

// Package arm64 runs the networks' tests on the kernels that an AVX2 machine does not choose.
package arm64

import (
	"strings"
	"testing"

	"github.com/nodecast/nodecast/packaging/e2e/harness"
)

// testNetworks runs the tests of models/nn through a wrapper program.
func testNetworks(t *testing.T, wrapper string) {
	t.Helper()
	t.Setenv("CGO_ENABLED", "0")
	out, err := harness.Try("go", "test", "-C", harness.Root(), "-count=1", "-vet=off", "-v", "-exec", wrapper, "./models/nn/...")
	if err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	for _, name := range []string{"TestMulMatchesItsDefinition", "TestCurves", "TestLSTMGradientsMatchFiniteDifferences"} {
		if !strings.Contains(out, "--- PASS: "+name) {
			t.Errorf("%s did not run:\n%s", name, out)
		}
	}
}

func TestNEONKernels(t *testing.T) {
	t.Setenv("GOARCH", "arm64")
	testNetworks(t, harness.Need(t, "qemu-aarch64"))
}

func TestWithoutAVX2(t *testing.T) {
	testNetworks(t, "env GODEBUG=cpu.avx2=off")
}
