package history

import (
	"bytes"
	"encoding/binary"
	"testing"
	"time"
)

func TestTheHostsLogsTellAKilledAgentFromACrash(t *testing.T) {
	alive := time.Unix(10000, 0)
	for line, want := range map[string]bool{
		"10030.5 h kernel: oops\n":                         false,
		"10030.5 h systemd-journald[9]: Journal stopped\n": true,
		"20000.5 h cron[7]: a job\n":                       true,
		"":                                                 false,
	} {
		if journalOutlives(line, alive) != want {
			t.Errorf("%q: want %v", line, want)
		}
	}
	for at, want := range map[uint32]bool{9000: false, 10030: true, 30000: false} {
		record := make([]byte, 384)
		binary.NativeEndian.PutUint16(record, 1)
		copy(record[44:], "shutdown")
		binary.NativeEndian.PutUint32(record[340:], at)
		if shutDownBetween(bytes.NewReader(record), alive, alive.Add(time.Hour)) != want {
			t.Errorf("a shutdown at %d: want %v", at, want)
		}
	}
}
