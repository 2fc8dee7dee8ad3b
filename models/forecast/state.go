package forecast

import (
	"errors"
	"fmt"
	"slices"

	"github.com/fxamacker/cbor/v2"

	"github.com/nodecast/nodecast/common/durable"
	"github.com/nodecast/nodecast/common/hint"
	"github.com/nodecast/nodecast/models/nn"
)

// savedForecaster is the stored form of a Forecaster.
type savedForecaster struct {
	State    *state
	Networks [4]nn.MLPState
}

var (
	watcherFormat    = durable.Format[watcherState]{Name: "watcher", Version: 1}
	forecasterFormat = durable.Format[savedForecaster]{Name: "forecaster", Version: 1}

	// The options are constant and valid, so building the mode cannot fail.
	finiteDecoder, _ = cbor.DecOptions{NaN: cbor.NaNDecodeForbidden, Inf: cbor.InfDecodeForbidden}.DecMode()
)

// restore decodes sealed data that holds only finite numbers and passes check.
func restore[T any](format durable.Format[T], data []byte, check func(*T) error) error {
	payload, err := format.Unseal(data)
	if err != nil {
		return err
	}
	v := new(T)
	if err = finiteDecoder.Unmarshal(payload, v); err == nil {
		err = check(v)
	}
	if err != nil {
		return fmt.Errorf("%w %s: %w", durable.ErrDamaged, format.Name, err)
	}
	return nil
}

// MarshalBinary saves the watcher whole, with a version and a checksum.
func (w *Watcher) MarshalBinary() ([]byte, error) { return watcherFormat.Encode(&w.s) }

// UnmarshalBinary restores what MarshalBinary saved, or leaves the watcher as it was.
func (w *Watcher) UnmarshalBinary(data []byte) error {
	return restore(watcherFormat, data, func(s *watcherState) error {
		err := s.Trend.check()
		if err == nil {
			w.s = *s
		}
		return err
	})
}

func (n *networks) all() [4]*network {
	return [...]*network{n.stepper.resources, n.stepper.work, n.explainer.net, n.direct}
}

// MarshalBinary saves the forecaster whole, with a version and a checksum.
func (f *Forecaster) MarshalBinary() ([]byte, error) {
	saved := savedForecaster{State: f.s}
	for i, net := range f.nets.all() {
		saved.Networks[i] = net.mlp.State()
	}
	return forecasterFormat.Encode(&saved)
}

// UnmarshalBinary restores what MarshalBinary saved, or leaves the forecaster as it was.
func (f *Forecaster) UnmarshalBinary(data []byte) error {
	return restore(forecasterFormat, data, func(saved *savedForecaster) (err error) {
		if err := saved.State.check(); err != nil {
			return err
		}
		nets := newNetworks(&saved.State.Predictor.Scales)
		for i, net := range nets.all() {
			if sizes := saved.Networks[i].Sizes; !slices.Equal(sizes, []int{net.inputs, hiddenSize, hiddenSize, net.outputs}) {
				return fmt.Errorf("network %d has the wrong layers", i+1)
			}
			if net.mlp, err = nn.RestoreMLP(saved.Networks[i], batchRows); err != nil {
				return fmt.Errorf("network %d: %w", i+1, err)
			}
		}
		f.s, f.nets = saved.State, nets
		return nil
	})
}

func (s *state) check() error {
	if s == nil {
		return errors.New("it is empty")
	}
	p := &s.Predictor
	if !p.History.valid(historyRows) || !p.Promises.valid(pendingRows) || p.History.Next != p.Promises.Next {
		return errors.New("its history is miscounted")
	}
	if p.History.Next > 0 && !s.possible() || s.Outlook.State > hint.Critical {
		return errors.New("its last sample is impossible")
	}
	return s.Trend.check()
}

func (t *trend) check() error {
	misshapen := func(r rung) bool { return len(r.Buckets) == 0 || len(r.Buckets) > rungBuckets }
	if len(t.Ladder) > maxRungs || slices.ContainsFunc(t.Ladder, misshapen) || t.Held.State > hint.Critical || t.Samples < 0 {
		return errors.New("its trend is misshapen")
	}
	return nil
}
