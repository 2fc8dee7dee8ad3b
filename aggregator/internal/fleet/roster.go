package fleet

import (
	"maps"
	"slices"

	"github.com/nodecast/nodecast/common/wire"
)

// index numbers strings. Its frozen copies share the bulk of it, so that
// adding one node to half a million does not copy half a million entries.
type index struct{ bulk, recent map[string]int32 }

// foldAt is the number of recent entries past which copying them at every
// freeze costs more than folding them into a new bulk.
const foldAt = 4096

func (x *index) find(s string) (int32, bool) {
	if i, ok := x.bulk[s]; ok {
		return i, true
	}
	i, ok := x.recent[s]
	return i, ok
}

func (x *index) add(s string, i int32) {
	if x.recent == nil {
		x.recent = map[string]int32{}
	}
	x.recent[s] = i
}

func (x *index) freeze() index {
	if len(x.recent) > max(foldAt, len(x.bulk)/16) {
		maps.Copy(x.recent, x.bulk)
		x.bulk, x.recent = x.recent, nil
	}
	return index{x.bulk, maps.Clone(x.recent)}
}

// Directory is the nodes' names and labels at one moment. It never changes.
type Directory struct {
	names  []string
	index  index
	labels []*Label // sorted by name
}

// Len is the number of nodes, retired ones included.
func (d *Directory) Len() int { return len(d.names) }

// Labels are the labels that any node has had, sorted by name.
func (d *Directory) Labels() []*Label { return d.labels }

// Name is a node's name.
func (d *Directory) Name(id ID) string { return d.names[id] }

// Find gives a node's ID.
func (d *Directory) Find(name string) (ID, bool) { return d.index.find(name) }

// Label finds a label by name, or is nil.
func (d *Directory) Label(name string) *Label {
	if i, ok := findLabel(d.labels, name); ok {
		return d.labels[i]
	}
	return nil
}

// LabelsOf appends a node's labels to dst, sorted by name.
func (d *Directory) LabelsOf(dst []wire.Label, id ID) []wire.Label {
	for _, l := range d.labels {
		if code := l.CodeOf(id); code != 0 {
			dst = append(dst, wire.Label{Name: l.name, Value: l.values[code]})
		}
	}
	return dst
}

// Roster is the changing list of nodes and their labels, from which a
// Directory is frozen. The zero value is empty. It is not safe for concurrent use.
type Roster struct {
	Directory
	retired      map[ID]bool
	frozen       *Directory        // nil after a change
	frozenLabels map[*Label]*Label // the last copy of each label that has not changed since
}

// Add gives a new name the next ID.
func (r *Roster) Add(name string) ID {
	id := ID(len(r.names))
	r.names = append(r.names, name)
	r.index.add(name, id)
	r.frozen = nil
	return id
}

// SetLabels replaces all of a node's labels with some that are sorted by name.
func (r *Roster) SetLabels(id ID, labels []wire.Label) {
	for i := 0; i < len(r.labels) || len(labels) > 0; i++ {
		if len(labels) > 0 && (i == len(r.labels) || labels[0].Name < r.labels[i].name) {
			r.labels = slices.Insert(r.labels, i, newLabel(labels[0].Name))
		}
		l, value := r.labels[i], ""
		if len(labels) > 0 && labels[0].Name == l.name {
			value, labels = labels[0].Value, labels[1:]
		}
		if l.values[l.CodeOf(id)] != value {
			l.set(id, value, !r.retired[id])
			delete(r.frozenLabels, l)
			r.frozen = nil
		}
	}
}

func newLabel(name string) *Label { return &Label{name: name, values: []string{""}, sizes: []int32{0}} }

// Note gives codes to labels that nodes once had.
func (r *Roster) Note(labels []wire.Label) {
	for _, label := range labels {
		i, known := findLabel(r.labels, label.Name)
		if !known {
			r.labels = slices.Insert(r.labels, i, newLabel(label.Name))
		}
		r.labels[i].intern(label.Value)
		delete(r.frozenLabels, r.labels[i])
		r.frozen = nil
	}
}

// Retire takes a node out of the sizes of its groups, or puts it back.
func (r *Roster) Retire(id ID, retired bool) {
	if r.retired[id] == retired {
		return
	}
	if r.retired == nil {
		r.retired = map[ID]bool{}
	}
	r.retired[id], r.frozen = retired, nil
	clear(r.frozenLabels)
	for _, l := range r.labels {
		if retired {
			l.sizes[l.CodeOf(id)]--
		} else {
			l.sizes[l.CodeOf(id)]++
		}
	}
}

func (l *Label) intern(value string) int {
	code, ok := l.Lookup(value)
	if !ok {
		code = len(l.values)
		l.values, l.sizes = append(l.values, value), append(l.sizes, 0)
		l.index.add(value, int32(code))
	}
	return code
}

func (l *Label) set(id ID, value string, counts bool) {
	code := l.intern(value)
	if missing := int(id) + 1 - len(l.codes); missing > 0 {
		l.codes = append(l.codes, make([]uint32, missing)...)
	}
	if counts {
		l.sizes[l.codes[id]]--
		l.sizes[code]++
	}
	l.codes[id] = uint32(code)
}

// Freeze gives the roster as it stands. It copies only the labels that changed.
func (r *Roster) Freeze() *Directory {
	if r.frozen != nil {
		return r.frozen
	}
	if r.frozenLabels == nil {
		r.frozenLabels = map[*Label]*Label{}
	}
	r.frozen = &Directory{names: slices.Clip(r.names), index: r.index.freeze()}
	for _, l := range r.labels {
		if r.frozenLabels[l] == nil {
			r.frozenLabels[l] = &Label{name: l.name, values: slices.Clip(l.values),
				sizes: slices.Clone(l.sizes), codes: slices.Clone(l.codes), index: l.index.freeze()}
		}
		r.frozen.labels = append(r.frozen.labels, r.frozenLabels[l])
	}
	return r.frozen
}
