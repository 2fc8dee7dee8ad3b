package fleet

import (
	"cmp"
	"slices"
)

// Label is one label across the fleet. Its values are numbered by small codes,
// so that filtering and grouping compare and index integers. Code 0 is the
// empty value, which the nodes without the label share. A nil Label is one
// that no node has.
type Label struct {
	name   string
	values []string // by code
	sizes  []int32  // by code, but for 0
	codes  []uint32 // by ID; nodes past its end have code 0
	index  index
}

// Name is the label's name.
func (l *Label) Name() string { return l.name }

// Codes is one more than the highest code.
func (l *Label) Codes() int {
	if l == nil {
		return 1
	}
	return len(l.values)
}

// Code is the code of a node's value.
func (l *Label) Code(n Node) int { return l.CodeOf(n.id) }

// CodeOf is Code by ID.
func (l *Label) CodeOf(id ID) int {
	if l == nil || int(id) >= len(l.codes) {
		return 0
	}
	return int(l.codes[id])
}

// Value is the value that a code stands for.
func (l *Label) Value(code int) string {
	if l == nil {
		return ""
	}
	return l.values[code]
}

// Of is a node's value, or "".
func (l *Label) Of(n Node) string { return l.Value(l.Code(n)) }

// Lookup finds a value's code.
func (l *Label) Lookup(value string) (code int, ok bool) {
	if l == nil || value == "" {
		return 0, value == ""
	}
	i, ok := l.index.find(value)
	return int(i), ok
}

// GroupSize counts the nodes, retired ones aside, whose value of a label is
// the given one. The value "" counts those without the label.
func (s *Snapshot) GroupSize(label, value string) int {
	l := s.Label(label)
	code, ok := l.Lookup(value)
	switch {
	case !ok:
		return 0
	case code != 0:
		return int(l.sizes[code])
	case l == nil:
		return s.Len()
	}
	without := s.Len()
	for _, size := range l.sizes[1:] {
		without -= int(size)
	}
	return max(without, 0)
}

func findLabel(labels []*Label, name string) (int, bool) {
	return slices.BinarySearchFunc(labels, name, func(l *Label, name string) int { return cmp.Compare(l.name, name) })
}
