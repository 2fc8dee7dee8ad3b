package history

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/nodecast/nodecast/common/durable"
	"github.com/nodecast/nodecast/common/wire"
)

// Life is the mark that a running agent leaves, from which the next one learns
// how it ended. The file's modification time is when it was last known alive.
type Life struct {
	Boot    string
	Stopped bool   // on purpose
	LogNext uint64 // the first kernel log record not yet reported
	alive   time.Time
}

var lifeFormat = durable.Format[Life]{Name: "life", Version: 1}

func lifePath(dir string) string { return filepath.Join(dir, "life") }

// LastLife reads the last agent's mark. It is nil if there is none, or it cannot be read.
func LastLife(dir string) (*Life, error) {
	info, err := os.Stat(lifePath(dir))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	life, err := lifeFormat.Load(lifePath(dir))
	if err != nil {
		return nil, err
	}
	life.alive = info.ModTime()
	return life, nil
}

// Save leaves the mark, safe from power loss.
func (l *Life) Save(dir string) error { return lifeFormat.Save(lifePath(dir), l) }

// StillAlive moves the mark's time on, without the cost of a sync.
func StillAlive(dir string, now time.Time) error { return os.Chtimes(lifePath(dir), now, now) }

// LogFrom is where in the kernel log of a boot to go on counting: where the
// last agent stopped, or the start of a new boot. With no last agent it is nil.
func (l *Life) LogFrom(boot string) *uint64 {
	switch {
	case l == nil || boot == "":
		return nil
	case l.Boot != boot:
		return new(uint64)
	case l.LogNext == 0: // the last agent read nothing, and so does not know where the log was
		return nil
	}
	return &l.LogNext
}

// BootEvent says how the present boot came about, if the last agent ran in
// another. Without evidence, it calls the last one neither orderly nor cut short.
func (l *Life) BootEvent(boot string, booted time.Time) (wire.Event, bool) {
	event := wire.Event{Kind: wire.EventBoot, Time: wire.At(booted)}
	switch {
	case boot == "" || l != nil && l.Boot == boot:
		return wire.Event{}, false
	case l == nil || l.Boot == "":
		event.Kind, event.Detail = wire.EventFirstBoot, "nothing is known of the last boot"
	case l.Stopped:
		event.Detail = "the agent was stopped before the last boot ended"
	default:
		event.Kind, event.Since = wire.EventUncleanBoot, min(wire.At(l.alive), event.Time)
		event.Detail = fmt.Sprintf("boot %s ended with no shutdown; last alive at %s", l.Boot, l.alive.UTC().Format(time.RFC3339))
	}
	return event, true
}
