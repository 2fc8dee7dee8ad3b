package dataset

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"golang.org/x/text/unicode/norm"

	"github.com/nodecast/nodecast/common/table"
)

// ReadOptions say how to read a recorded fleet.
type ReadOptions struct {
	Table table.Options
	Keep  Keep
	// Layout needs only its Horizon. Without a Step, the step follows from the
	// samples up to Settled, or from all of them if that is zero.
	Layout  Layout
	Settled time.Time
	// Until, if set, leaves later samples out.
	Until time.Time
	// Progress, if set, is told how many rows of samples have been read.
	Progress func(rows int)
}

// Recording is a recorded fleet that has been read.
type Recording struct {
	*State
	First time.Time // of the earliest sample or start of a failure, even one after Until
	Last  time.Time // of the latest sample or start of a failure; zero if there is none
	Notes []string  // for people: everything that was left out or counted once
}

// recordedReader holds what is needed only while reading.
type recordedReader struct {
	Recording
	dir string
	opt ReadOptions
	// unlisted holds nodes that failures or events name and nodes does not, with
	// the error to give unless samples has them.
	unlisted map[string]error
	listed   int      // nodes that the table nodes names; they come first
	order    []string // of unlisted
	renamed  []string // columns that some table has under another name
}

// Read loads the tables nodes, failures, events and samples from a folder.
// A missing table is an empty one, but nodes or samples must be there.
func Read(ctx context.Context, dir string, opt ReadOptions) (*Recording, error) {
	if err := CheckHorizon(opt.Layout.Horizon); err != nil {
		return nil, err
	}
	if info, err := os.Stat(dir); err != nil {
		return nil, err
	} else if !info.IsDir() {
		return nil, fmt.Errorf("%s is a file; give the folder that holds the tables samples, nodes and failures", dir)
	}
	r := &recordedReader{dir: dir, opt: opt, unlisted: map[string]error{}}
	r.State = NewState(r.layoutAt(time.Second), opt.Keep)
	for _, t := range []struct {
		name     string
		required []string
		read     func(*table.Reader)
	}{
		{"nodes", []string{"node"}, r.readNodes},
		{"failures", []string{"node", "start"}, r.readFailures},
		{"events", []string{"node", "start", "kind"}, r.readEvents},
	} {
		path, err := r.find(t.name)
		if err == nil && path != "" {
			err = r.readTable(path, t.required, t.read)
		}
		if err != nil {
			return nil, err
		}
	}
	if err := r.readSamples(ctx); err != nil {
		return nil, err
	}
	for _, name := range r.order {
		if err := r.unlisted[name]; err != nil {
			return nil, err
		}
	}
	if r.Len() == 0 {
		return nil, fmt.Errorf("%s has no nodes: it needs a table nodes or samples with rows, as .csv, .csv.gz or .parquet", dir)
	}
	r.noteUnlabelled()
	r.Notes = append(r.Notes, opt.Table.Unmatched(r.renamed)...)
	return &r.Recording, nil
}

// noteUnlabelled tells of nodes that the table nodes leaves out, which may be misspelt.
func (r *recordedReader) noteUnlabelled() {
	if others := r.all()[r.listed:]; r.listed > 0 && len(others) > 0 {
		r.note("Nodes that have samples but are not in the table nodes are ranked without labels: %d, such as %q.", len(others), others[0].name)
	}
}

// layoutAt is the layout for samples that come at a cadence.
func (r *recordedReader) layoutAt(cadence time.Duration) Layout {
	if r.opt.Layout.Step != 0 {
		return r.opt.Layout
	}
	l := layoutFor(r.opt.Layout.Horizon, cadence)
	l.Origin = r.opt.Layout.Origin
	return l
}

func (r *recordedReader) note(format string, args ...any) {
	r.Notes = append(r.Notes, fmt.Sprintf(format, args...))
}

// find gives a table's path, or nothing if the folder lacks it.
func (r *recordedReader) find(name string) (string, error) {
	path, err := table.Find(r.dir, name)
	if errors.Is(err, fs.ErrNotExist) {
		if name != "events" {
			r.note("%s has no %s.csv, %[2]s.csv.gz or %[2]s.parquet; going on without %[2]s.", r.dir, name)
		}
		return "", nil
	}
	return path, err
}

func (r *recordedReader) readTable(path string, required []string, read func(*table.Reader)) error {
	t, err := table.Open(path, r.opt.Table, required...)
	if err != nil {
		return err
	}
	defer t.Close()
	r.renamed = append(r.renamed, t.Renamed()...)
	read(t)
	return t.Err()
}

func (r *recordedReader) noteRepeats(name string, repeats int) {
	if repeats > 0 {
		r.note("%s: %d repeated rows agree with earlier ones, and count once.", name, repeats)
	}
}

func (r *recordedReader) saw(t time.Time) {
	if r.First.IsZero() || t.Before(r.First) {
		r.First = t
	}
	if t.After(r.Last) && (r.opt.Until.IsZero() || !t.After(r.opt.Until)) {
		r.Last = t
	}
}

// nodeName reads a cell that must name a node.
func nodeName(t *table.Reader, column int) []byte {
	name := t.Bytes(column)
	if len(name) == 0 {
		t.Fail(column, "no node is named")
	}
	if slices.ContainsFunc(name, func(c byte) bool { return c >= utf8.RuneSelf }) {
		return norm.NFC.Bytes(name) // macOS and Windows spell the same accent differently
	}
	return name
}

// requiredTime reads a cell that must hold a time.
func requiredTime(t *table.Reader, column int) time.Time {
	at := t.Time(column)
	if at.IsZero() {
		t.Fail(column, "the time is missing")
	}
	return at
}

// moment is a node and a time, which a table may describe only once.
type moment struct {
	id NodeID
	at int64
}

func (r *recordedReader) readNodes(t *table.Reader) {
	nodeColumn, sinceColumn := t.Index("node"), t.Index("since")
	var columns []int
	for column, name := range t.Columns() {
		if column != nodeColumn && column != sinceColumn && name != "" {
			columns, r.values = append(columns, column), append(r.values, vocabulary{})
			r.labels.add(name)
		}
	}
	if len(columns) > MaxLabels {
		t.Fail(-1, "%d labels are more than the limit of %d", len(columns), MaxLabels)
	}
	lines, repeats := map[moment]int{}, 0
	for t.Next() {
		name, since := string(nodeName(t, nodeColumn)), t.Time(sinceColumn)
		set := labelSet{seconds(since), make([]int32, len(columns))}
		for label, column := range columns {
			value, values := t.Bytes(column), &r.values[label]
			code, known := values.index[string(value)]
			if len(value) == 0 {
				code = noValue
			} else if !known {
				code = values.add(string(value))
			}
			set.codes[label] = code
		}
		id := r.AddNode(name, since)
		n := r.all()[id]
		first, twice := lines[moment{id, set.since}]
		if !twice {
			lines[moment{id, set.since}] = t.Line()
			n.setLabels(set)
			continue
		}
		repeats++
		for label, code := range n.labelsAt(set.since) {
			if code != set.codes[label] {
				t.Fail(columns[label], "node %q has another value on line %d; if its labels changed, give each row's time in a column since", name, first)
			}
		}
	}
	r.listed = r.Len()
	r.noteRepeats(t.Name(), repeats)
}

// period is a row of failures or events.
type period struct {
	start, end time.Time
	text       string
	line       int
}

// readPeriods reads rows of node, start, end and a column of text, by node.
// Rows of one node and start are one period; with sameText, only if their text is equal too.
func (r *recordedReader) readPeriods(t *table.Reader, text func() string, sameText bool) map[NodeID][]*period {
	nodeColumn, startColumn, endColumn := t.Index("node"), t.Index("start"), t.Index("end")
	type key struct {
		moment
		text string
	}
	byNode, seen, repeats := map[NodeID][]*period{}, map[key]*period{}, 0
	for t.Next() {
		name := string(nodeName(t, nodeColumn))
		p := &period{requiredTime(t, startColumn), t.Time(endColumn), text(), t.Line()}
		if !p.end.IsZero() && p.end.Before(p.start) {
			t.Fail(endColumn, "%s is before the start, %s", p.end.Format(time.RFC3339), p.start.Format(time.RFC3339))
		}
		if _, listed := r.Find(name); !listed {
			r.order = append(r.order, name)
			r.unlisted[name] = fmt.Errorf("%s: line %d: node %q is in neither nodes nor samples; add it to nodes, or mend its name", t.Name(), p.line, name)
		}
		k := key{moment: moment{r.AddNode(name, p.start), p.start.UnixMicro()}}
		if sameText {
			k.text = p.text
		}
		switch first := seen[k]; {
		case first == nil:
			seen[k], byNode[k.id] = p, append(byNode[k.id], p)
		case first.text != p.text || !first.end.Equal(p.end):
			t.Fail(-1, "line %d has the same node and start, with another end or cause; keep one of them", first.line)
		default:
			repeats++
		}
	}
	r.noteRepeats(t.Name(), repeats)
	return byNode
}

// noteAbsent tells of the columns that a table lacks, if it has others that may be them under another name.
func (r *recordedReader) noteAbsent(t *table.Reader, columns ...string) {
	var absent []string
	others := slices.Clone(t.Columns())
	for _, name := range columns {
		if i := t.Index(name); i >= 0 {
			others[i] = ""
		} else {
			absent = append(absent, name)
		}
	}
	if others = slices.DeleteFunc(others, func(name string) bool { return name == "" }); len(absent) > 0 && len(others) > 0 {
		r.note("%s has no column %s; if one of %.200q is that, pass --column %s=NAME.", t.Name(), strings.Join(absent, " or "), strings.Join(others, ", "), absent[0])
	}
}

func (r *recordedReader) readFailures(t *table.Reader) {
	r.noteAbsent(t, "node", "start", "end", "cause")
	cause := t.Index("cause")
	for id, periods := range r.readPeriods(t, func() string { return t.Text(cause) }, false) {
		var failures []Failure
		for _, p := range periods {
			failures = append(failures, Failure{p.start, p.end, p.text})
			r.saw(p.start)
		}
		r.SetFailures(id, failures)
	}
}

func (r *recordedReader) readEvents(t *table.Reader) {
	r.noteAbsent(t, "node", "start", "end", "kind")
	column, kinds := t.Index("kind"), []EventKind{Maintenance, Rejuvenation, Drain, Retirement}
	kind := func() string {
		text := strings.ToLower(t.Text(column))
		if !slices.Contains(kinds, EventKind(text)) {
			t.Fail(column, "%.60q is not one of %v", text, kinds)
		}
		return text
	}
	for id, periods := range r.readPeriods(t, kind, true) {
		var events []Event
		for _, p := range periods {
			events = append(events, Event{p.start, p.end, EventKind(p.text)})
		}
		r.SetEvents(id, events)
	}
}
