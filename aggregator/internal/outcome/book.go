package outcome

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"

	"github.com/nodecast/nodecast/aggregator/internal/store"
	"github.com/nodecast/nodecast/common/durable"
)

var format = durable.Format[Record]{Name: "outcome", Version: 1}

// ErrNoRecord is the answer for an ID that no record has.
var ErrNoRecord = errors.New("no such record")

// Book holds every record, in memory and in the store. Any aggregator may
// write to it, and all see the change. It is safe for concurrent use.
type Book struct {
	table *store.Table[Record]

	writing sync.Mutex // held from reading a node's records to writing what follows from them

	mu         sync.RWMutex
	byNode     map[string][]Record // by start; never changed in place
	places     map[string]place    // by ID
	changed    map[string]bool     // nodes
	unresolved map[string]bool     // nodes
	failures   int
	onChanged  func()
}

type place struct {
	node     string
	revision uint64
}

// NewBook makes a book, which is empty until Follow fills it. It calls changed, which must not block, after each change.
func NewBook(s *store.Store, changed func()) *Book {
	return &Book{table: store.NewTable(s, format), onChanged: changed,
		byNode: map[string][]Record{}, places: map[string]place{}, changed: map[string]bool{}, unresolved: map[string]bool{}}
}

// Follow keeps the book up to date until ctx ends. It calls ready once it has read what is stored.
func (b *Book) Follow(ctx context.Context, ready func()) error {
	return b.table.Watch(ctx, func(e store.Entry[Record]) {
		if e.Value != nil {
			b.apply(*e.Value, e.Revision)
		}
	}, ready)
}

func (b *Book) apply(r Record, revision uint64) {
	defer b.onChanged()
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.places[r.ID].revision >= revision {
		return
	}
	records := slices.Clone(b.byNode[r.Node])
	if i := slices.IndexFunc(records, func(o Record) bool { return o.ID == r.ID }); i >= 0 {
		b.failures -= records[i].countsAsFailure()
		records = slices.Delete(records, i, i+1)
	}
	i, _ := slices.BinarySearchFunc(records, r, ByStart)
	b.byNode[r.Node] = slices.Insert(records, i, r)
	b.places[r.ID], b.changed[r.Node] = place{r.Node, revision}, true
	b.failures += r.countsAsFailure()
	if delete(b.unresolved, r.Node); slices.ContainsFunc(b.byNode[r.Node], Record.Unresolved) {
		b.unresolved[r.Node] = true
	}
}

func (r Record) countsAsFailure() int {
	if r.Kind == Failure && !r.Removed {
		return 1
	}
	return 0
}

// ByStart orders records, oldest first.
func ByStart(a, b Record) int { return cmp.Or(a.Start.Compare(b.Start), cmp.Compare(a.ID, b.ID)) }

// Of gives a node's records, oldest first, removed ones included. The caller must not change them.
func (b *Book) Of(node string) []Record {
	b.mu.RLock()
	defer b.mu.RUnlock()
	return b.byNode[node]
}

// All gives Of for every node that has a record.
func (b *Book) All() map[string][]Record {
	b.mu.RLock()
	defer b.mu.RUnlock()
	return maps.Clone(b.byNode)
}

// Failures counts the failures, removed ones aside.
func (b *Book) Failures() int {
	b.mu.RLock()
	defer b.mu.RUnlock()
	return b.failures
}

// Unresolved lists the nodes with a record of a silence that has not ended.
func (b *Book) Unresolved() []string {
	b.mu.RLock()
	defer b.mu.RUnlock()
	return slices.Collect(maps.Keys(b.unresolved))
}

// TakeChanged gives the nodes whose records changed since it was last called.
func (b *Book) TakeChanged() map[string]bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	changed := b.changed
	b.changed = map[string]bool{}
	return changed
}

// Judge writes what a rule makes of a node's records, and returns it. If
// another aggregator changed one of them meanwhile, the rule is asked again.
func (b *Book) Judge(ctx context.Context, node string, rule func([]Record) []Record) (written []Record, err error) {
	b.writing.Lock()
	defer b.writing.Unlock()
	const attempts = 5
	for range attempts {
		var more []Record
		more, err = b.write(ctx, node, rule)
		if written = append(written, more...); !errors.Is(err, store.ErrConflict) {
			break
		}
	}
	return written, err
}

func (b *Book) write(ctx context.Context, node string, rule func([]Record) []Record) ([]Record, error) {
	b.mu.RLock()
	records, revisions := b.byNode[node], map[string]uint64{}
	for _, r := range records {
		revisions[r.ID] = b.places[r.ID].revision
	}
	b.mu.RUnlock()
	changes := rule(records)
	for i, r := range changes {
		revision, err := b.table.Swap(ctx, r.ID, &r, revisions[r.ID])
		if errors.Is(err, store.ErrConflict) {
			err = cmp.Or(b.refresh(ctx, r.ID), err)
		}
		if err != nil {
			return changes[:i], fmt.Errorf("recording the %s of %s: %w", r.Kind, r.Node, err)
		}
		b.apply(r, revision)
	}
	return changes, nil
}

func (b *Book) refresh(ctx context.Context, id string) error {
	r, revision, err := b.table.Get(ctx, id)
	if err == nil {
		b.apply(*r, revision)
	}
	return err
}

// Add records what a person says, and returns the record as it is kept.
// Saying the same again changes nothing, and an import never undoes a correction.
func (b *Book) Add(ctx context.Context, r Record) (kept Record, changed bool, err error) {
	r = r.Identified()
	written, err := b.Judge(ctx, r.Node, func(records []Record) []Record {
		kept = r
		i := slices.IndexFunc(records, r.repeats)
		if i < 0 {
			return append([]Record{r}, Excuse(records, r)...)
		}
		if kept = records[i]; r.Source == FromImport || !kept.Removed && kept.End.Equal(r.End) && kept.Evidence == r.Evidence {
			return Excuse(records, kept)
		}
		kept = r
		kept.ID, kept.Corrected = records[i].ID, true
		return append([]Record{kept}, Excuse(records, kept)...)
	})
	return kept, len(written) > 0, err
}

// Correct lets a person change or remove a record.
func (b *Book) Correct(ctx context.Context, id string, change func(*Record) error) (Record, error) {
	if err := b.refresh(ctx, id); errors.Is(err, store.ErrNotFound) {
		return Record{}, fmt.Errorf("%w: %q; `nodecast failures` and `nodecast maintenance` list the IDs", ErrNoRecord, id)
	} else if err != nil {
		return Record{}, err
	}
	b.mu.RLock()
	node := b.places[id].node
	b.mu.RUnlock()
	var r Record
	var refused error
	_, err := b.Judge(ctx, node, func(records []Record) []Record {
		r = records[slices.IndexFunc(records, func(o Record) bool { return o.ID == id })]
		if refused = change(&r); refused != nil {
			return nil
		}
		r.Corrected = true
		return append([]Record{r}, Excuse(records, r)...)
	})
	return r, cmp.Or(refused, err)
}
