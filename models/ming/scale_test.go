//go:build e2e

package ming

import (
	"runtime"
	"testing"

	"github.com/nodecast/nodecast/models/dataset"
)

const paperNodes = 500_000

func reportMemory(b *testing.B) {
	var memory runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&memory)
	b.ReportMetric(float64(memory.HeapAlloc)/(1<<30), "GiB-held")
	b.ReportMetric(float64(memory.Sys)/(1<<30), "GiB-peak")
}

// BenchmarkHoldPaperFleet puts two days of 500,000 nodes' hourly steps, keeping their windows.
func BenchmarkHoldPaperFleet(b *testing.B) {
	var s *dataset.State
	for b.Loop() {
		s = noisyFleet(paperNodes, 2, 1e-3, dataset.KeepWindow)
	}
	reportMemory(b)
	runtime.KeepAlive(s)
}

// BenchmarkRetrainPaperFleet puts 30 days of 500,000 nodes' hourly steps, and retrains on them.
func BenchmarkRetrainPaperFleet(b *testing.B) {
	const days = 30
	for b.Loop() {
		b.Log(must(Retrain(b.Context(), noisyFleet(paperNodes, days, 1e-3, dataset.KeepExamples), onDay(days), nil, Options{})).Why)
	}
	reportMemory(b)
}
