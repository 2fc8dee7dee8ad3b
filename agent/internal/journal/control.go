package journal

import (
	"errors"
	"io/fs"
	"path/filepath"
	"time"

	"github.com/nodecast/nodecast/common/durable"
)

// Control is the operator's last word on this host. Commands write it and the
// service reads it, so it works whether or not the service is running.
type Control struct {
	Paused bool
	Reason string
	// Resumed is when the operator last asked that failed remedies be tried again.
	Resumed time.Time
}

var controlFormat = durable.Format[Control]{Name: "control", Version: 1}

func controlPath(state string) string { return filepath.Join(state, "control") }

// LoadControl reads the control file in a state folder. Without one, the host is not paused.
func LoadControl(state string) (*Control, error) {
	c, err := controlFormat.Load(controlPath(state))
	if errors.Is(err, fs.ErrNotExist) {
		return new(Control), nil
	}
	return c, err
}

// Save lets anyone who can enter the folder read the file, as root may write it for a service that is not root.
func (c *Control) Save(state string) error {
	data, err := controlFormat.Encode(c)
	if err != nil {
		return err
	}
	return durable.WriteFile(controlPath(state), data, 0o644)
}
