package history

import (
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"

	"github.com/nodecast/nodecast/common/durable"
)

type stored struct {
	State      state
	Forecaster []byte
}

var format = durable.Format[stored]{Name: "history", Version: 1}

// Path is the history's file in a state folder.
func Path(dir string) string { return filepath.Join(dir, "history") }

// Load reads the history in a state folder. If there is none, or there is an
// error, it gives an empty one, so that the host is still watched.
func Load(dir string) (*History, error) {
	saved, err := format.Load(Path(dir))
	if errors.Is(err, fs.ErrNotExist) {
		return New(), nil
	} else if err != nil {
		return New(), err
	}
	h := New()
	if err := h.forecaster.UnmarshalBinary(saved.Forecaster); err != nil {
		return New(), fmt.Errorf("%s: %w", Path(dir), err)
	}
	h.s = saved.State
	return h, nil
}

// Encode gives the content of the history's file.
func (h *History) Encode() ([]byte, error) {
	forecaster, err := h.forecaster.MarshalBinary()
	if err != nil {
		return nil, err
	}
	return format.Encode(&stored{State: h.s, Forecaster: forecaster})
}
