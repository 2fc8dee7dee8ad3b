// Package progress shows how far a long command has come.
package progress

import (
	"fmt"
	"io"
	"sync"
	"time"

	"github.com/schollz/progressbar/v3"

	"github.com/nodecast/nodecast/common/cli"
)

// logEvery keeps a log file readable while still showing life.
const logEvery = 2 * time.Second

// Meter draws a bar on a terminal, and elsewhere writes a line now and then.
// It is safe for concurrent use. Faults in writing progress are ignored, since
// they must not end the work.
type Meter struct {
	out    io.Writer
	mu     sync.Mutex
	bar    *progressbar.ProgressBar
	logged time.Time
}

// New makes a meter that writes to out.
func New(out io.Writer) *Meter {
	m := &Meter{out: out}
	if cli.IsTerminal(out) {
		m.bar = progressbar.NewOptions(1000, progressbar.OptionSetWriter(out), progressbar.OptionSetWidth(30),
			progressbar.OptionSetPredictTime(false), progressbar.OptionSetElapsedTime(false), progressbar.OptionThrottle(50*time.Millisecond))
	}
	return m
}

// Step says that done of a stage's total units are finished; total is zero if unknown.
func (m *Meter) Step(stage string, done, total int) {
	m.mu.Lock()
	defer m.mu.Unlock()
	switch {
	case m.bar != nil:
		m.bar.Describe(fmt.Sprintf("%-40s", stage))
		_ = m.bar.Set(min(999, 1000*min(done, total)/max(total, 1))) // a full bar would stop drawing
	case time.Since(m.logged) < logEvery:
	case total > 0:
		m.logged = time.Now()
		_, _ = fmt.Fprintf(m.out, "%s: %d of %d\n", stage, done, total)
	default:
		m.logged = time.Now()
		_, _ = fmt.Fprintln(m.out, stage)
	}
}

// Done takes the bar away, before results are printed.
func (m *Meter) Done() {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.bar != nil {
		_ = m.bar.Clear()
	}
}
