package permit

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/nodecast/nodecast/aggregator/internal/store"
	"github.com/nodecast/nodecast/common/durable"
)

const ledgerKey = "ledger"

var ledgerFormat = durable.Format[ledger]{Name: "permits", Version: 1}

// found writes the empty ledger of a new fleet, so that from then on a missing
// ledger is a lost one. A fleet is new if no node has joined, and no mark in
// the state folder shows that this aggregator has run against another store.
func (s *Service) found(ctx context.Context) error {
	mark := filepath.Join(s.broker.State(), "permits-begun")
	if _, err := os.Stat(mark); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if _, _, err := s.ledgers.Get(ctx, ledgerKey); errors.Is(err, store.ErrNotFound) {
		nodes, err := s.broker.Registry.Enrolments(ctx)
		if err == nil && len(nodes) == 0 {
			_, err = s.ledgers.Swap(ctx, ledgerKey, new(ledger), 0)
		}
		if err != nil && !errors.Is(err, store.ErrConflict) {
			return fmt.Errorf("starting the record of permits: %w", err)
		}
	}
	return durable.WriteFile(mark, nil, 0o600)
}

// load reads the ledger. One that is missing, damaged or from a backup may
// lack permits that are in use, so it grants none until those have expired.
// A lost one takes its pause and breaker from the audit trail.
func (s *Service) load(ctx context.Context) (l *ledger, revision uint64, doubted bool, err error) {
	l, revision, err = s.ledgers.Get(ctx, ledgerKey)
	if errors.Is(err, store.ErrNotFound) || errors.Is(err, durable.ErrDamaged) {
		l, doubted = new(ledger), true
		l.Paused, l.Tripped, err = s.trail.stops(ctx)
	}
	if err != nil {
		return nil, 0, false, fmt.Errorf("reading the permits: %w", err)
	}
	if s.restored.After(l.Restored) {
		l.Restored, doubted = s.restored, true
		// These have most likely ended since the backup. A node that is still at work will say so.
		l.Permits = slices.DeleteFunc(l.Permits, func(p Permit) bool { return p.State == Held })
	}
	if doubted {
		l.Doubt = s.now().Add(s.config.Load().Lease.Duration)
	}
	return l, revision, doubted, nil
}
