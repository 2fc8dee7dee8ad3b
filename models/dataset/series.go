package dataset

import (
	"slices"
	"time"
)

// series is a node's samples: a row of cells for each step that has any.
type series struct {
	steps   []int32 // rising
	cells   []Cell  // len(steps) rows of width
	width   int
	first   int32 // the earliest step ever put
	settled int   // rows before this are kept for good
}

// spareSteps keeps the window whole for a scoring pass that began in the step before.
const spareSteps = 1

func (s *series) row(i int) []Cell { return s.cells[i*s.width : (i+1)*s.width] }

// upTo counts the rows at or before a step.
func (s *series) upTo(step int32) int {
	if n := len(s.steps); n == 0 || s.steps[n-1] <= step {
		return n
	}
	i, _ := slices.BinarySearch(s.steps, step+1)
	return i
}

// place finds or makes the row of a step, at least width cells wide.
func (s *series) place(step int32, width int) []Cell {
	if width > s.width {
		wider := slices.Repeat([]Cell{Missing}, len(s.steps)*width)
		for i := range s.steps {
			copy(wider[i*width:], s.row(i))
		}
		s.cells, s.width = wider, width
	}
	i := s.upTo(step)
	if i > 0 && s.steps[i-1] == step {
		return s.row(i - 1)
	}
	if len(s.steps) == 0 || step < s.first {
		s.first = step
	}
	if i < s.settled {
		s.settled++
	}
	s.steps = slices.Insert(s.steps, i, step)
	if len(s.cells)+s.width > cap(s.cells) {
		// Append would double the rows, and most of a fleet's memory is here.
		const full = Steps + spareSteps + 1
		rows := len(s.steps) * 5 / 4
		if len(s.steps) <= full {
			rows = min(3*len(s.steps), full)
		}
		s.cells = append(make([]Cell, 0, rows*s.width), s.cells...)
	}
	s.cells = s.cells[:len(s.cells)+s.width]
	copy(s.cells[(i+1)*s.width:], s.cells[i*s.width:])
	return s.row(i)
}

func (s *series) drop(i int) {
	s.steps = slices.Delete(s.steps, i, i+1)
	s.cells = slices.Delete(s.cells, i*s.width, (i+1)*s.width)
}

// Put sets a node's readings for the step that holds t, replacing any that the
// step had. Values are in the order that Signal gives; NaN, or the lack of a
// value, is a missing reading. Steps may come in any order, except that a state
// with KeepExamples needs its nodes and failures first, and then each node's
// steps from oldest to newest.
func (s *State) Put(id NodeID, t time.Time, values []float32) {
	s.put(id, s.grid.stepOf(seconds(t)), values)
}

func (s *State) put(id NodeID, step int32, values []float32) {
	n := s.all()[id]
	n.mu.Lock()
	defer n.mu.Unlock()
	if s.keep&KeepAll == 0 {
		s.thin(n, step)
	}
	row := n.series.place(step, len(values))
	for i, x := range values {
		row[i] = Pack(x)
	}
	for i := len(values); i < len(row); i++ {
		row[i] = Missing
	}
}

// thin drops the rows that nothing will read, now that the node has reached a
// step. A row is read by cuts from its own step until enough later rows have
// left the window to stand in for it.
func (s *State) thin(n *node, reached int32) {
	r := &n.series
	expired := reached - int32(MostHorizons*s.grid.horizon/s.grid.step) - Steps - spareSteps
	for r.settled > 0 && len(r.steps) > s.grid.memory && r.steps[s.grid.memory] < expired {
		r.steps, r.cells, r.settled = r.steps[1:], r.cells[r.width:], r.settled-1
	}
	for r.settled+s.grid.memory < len(r.steps) {
		until := r.steps[r.settled+s.grid.memory] + Steps
		switch {
		case s.keep&KeepWindow != 0 && until > reached-spareSteps:
			return
		case s.keep&KeepExamples != 0 && s.wanted(n, r.steps[r.settled], until):
			r.settled++
		default:
			r.drop(r.settled)
		}
	}
}

// Get appends to dst[:0] a node's readings for the step that holds t, in the
// order that Signal gives. It appends none if the step is not held.
func (s *State) Get(id NodeID, t time.Time, dst []float32) []float32 {
	n, step := s.all()[id], s.grid.stepOf(seconds(t))
	n.mu.Lock()
	defer n.mu.Unlock()
	dst = dst[:0]
	if i := n.series.upTo(step) - 1; i >= 0 && n.series.steps[i] == step {
		for _, c := range n.series.row(i) {
			dst = append(dst, c.Value())
		}
	}
	return dst
}

// visible gives the rows [from, to) that a cut reads: its window and the memory before it.
func (s *series) visible(cut int32, memory int) (from, to int) {
	return max(0, s.upTo(cut-Steps)-memory), s.upTo(cut)
}

// latest is the last reading of a signal that a cut sees.
func (s *series) latest(column int32, cut int32, memory int) Cell {
	if uint(column) < uint(s.width) {
		from, to := s.visible(cut, memory)
		for i := to - 1; i >= from; i-- {
			if c := s.row(i)[column]; c != Missing {
				return c
			}
		}
	}
	return Missing
}
