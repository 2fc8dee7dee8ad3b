package history

import (
	"bytes"
	"context"
	"encoding/binary"
	"io"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"time"
)

const (
	// outlived is longer than the longest time between reports, each of which renews the mark.
	outlived = 20 * time.Minute
	// journalWait bounds the delay to the agent's start.
	journalWait = 5 * time.Second
)

// Corroborate asks the host's own logs how the mark's boot ended. An agent that
// was killed leaves the same mark as a crash does, but its host goes on to shut
// down, or at least to write logs. A log that is missing says nothing.
func (l *Life) Corroborate(boot string, booted time.Time) {
	if l == nil || l.Stopped || l.Boot == "" || l.Boot == boot {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), journalWait)
	defer cancel()
	last, err := exec.CommandContext(ctx, "journalctl", "--quiet", "--lines=1", "--output=short-unix", "_BOOT_ID="+strings.ReplaceAll(l.Boot, "-", "")).Output()
	l.Stopped = err == nil && journalOutlives(string(last), l.alive)
	if wtmp, err := os.Open("/var/log/wtmp"); err == nil {
		defer wtmp.Close() //nolint:errcheck // only read
		l.Stopped = l.Stopped || shutDownBetween(wtmp, l.alive, booted)
	}
}

// journalOutlives reports whether a boot's last line shows a shutdown, or came long after the agent's end.
func journalOutlives(line string, alive time.Time) bool {
	stamp, _, _ := strings.Cut(line, ".")
	seconds, err := strconv.ParseInt(stamp, 10, 64)
	return err == nil && (strings.HasSuffix(strings.TrimSpace(line), ": Journal stopped") || time.Unix(seconds, 0).Sub(alive) > outlived)
}

// shutDownBetween looks for a shutdown in utmp(5) records.
func shutDownBetween(wtmp io.Reader, from, to time.Time) bool {
	const runLevel, userAt, timeAt = 1, 44, 340
	var record [384]byte
	for {
		if _, err := io.ReadFull(wtmp, record[:]); err != nil {
			return false
		}
		at := time.Unix(int64(binary.NativeEndian.Uint32(record[timeAt:])), 0)
		if binary.NativeEndian.Uint16(record[:]) == runLevel && bytes.HasPrefix(record[userAt:], []byte("shutdown\x00")) && at.After(from) && at.Before(to) {
			return true
		}
	}
}
