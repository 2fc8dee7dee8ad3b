package overview

import (
	"math"
	"slices"
	"strings"

	"github.com/nodecast/nodecast/aggregator/internal/fleet"
	"github.com/nodecast/nodecast/aggregator/internal/live"
)

const (
	// mostCells fit a screen at five pixels each, and hold the racks of 500,000 nodes.
	mostCells = 30_000
	// Up to mostMembers nodes are drawn one by one.
	mostMembers = 2000
)

// HeatQuery says how to group which nodes.
type HeatQuery struct {
	By     string   `query:"by" maxLength:"256" doc:"The label to group by; nodes without it share the empty value"`
	Labels []string `query:"label,explode" maxItems:"32" doc:"Only nodes with this NAME=VALUE; may be repeated"`
}

// Heat has a cell for each value of a label, in natural order and the empty one
// last. It is in columns, which are a third of the size of objects.
type Heat struct {
	Groups     int       `json:"groups" doc:"If there are more than cells, the cells are those of the highest risk"`
	Values     []string  `json:"values" nullable:"false"`
	Nodes      []int32   `json:"nodes" nullable:"false"`
	Risk       []float32 `json:"risk" nullable:"false" doc:"The members' mean"`
	RunningOut []int32   `json:"running_out" nullable:"false" doc:"Members that are critical or warning"`
	Absent     []int32   `json:"absent" nullable:"false" doc:"Members that are down or silent"`
	Members    []Member  `json:"members,omitempty" doc:"Only if there are few"`
}

// Member is one node of a cell.
type Member struct {
	Cell       int     `json:"cell"`
	Node       string  `json:"node"`
	Risk       float32 `json:"risk"`
	RunningOut bool    `json:"running_out,omitempty"`
	Absent     bool    `json:"absent,omitempty"`
}

type cell struct {
	risk                            float64 // the sum, then the mean
	code, nodes, runningOut, absent int32
}

// HeatOf groups a snapshot's nodes.
func HeatOf(s *fleet.Snapshot, q HeatQuery) (Heat, error) {
	matches, err := live.Query{Labels: q.Labels}.Matcher(s)
	if err != nil {
		return Heat{}, err
	}
	j, label := judgeOf(s), s.Label(q.By)
	cells := make([]cell, label.Codes())
	var members []Member
	for n := range s.Unordered() {
		if matches != nil && !matches(n) {
			continue
		}
		code, has := label.Code(n), j.conditions(n)
		out, absent := has&(critical|warning) != 0, has&(down|silent) != 0
		c := &cells[code]
		c.code, c.nodes, c.risk = int32(code), c.nodes+1, c.risk+n.Risk()
		if out {
			c.runningOut++
		}
		if absent {
			c.absent++
		}
		if len(members) <= mostMembers {
			members = append(members, Member{code, n.Name(), float32(n.Risk()), out, absent})
		}
	}
	cells = slices.DeleteFunc(cells, func(c cell) bool { return c.nodes == 0 })
	for i := range cells {
		cells[i].risk /= float64(cells[i].nodes)
	}
	groups := len(cells)
	cells = riskiest(cells, mostCells)
	sortNaturally(cells, func(c cell) string { return label.Value(int(c.code)) })
	if len(cells) > 0 && cells[0].code == 0 {
		cells = append(cells[1:], cells[0])
	}

	size := len(cells)
	heat := Heat{Groups: groups, Values: make([]string, size), Nodes: make([]int32, size), Risk: make([]float32, size),
		RunningOut: make([]int32, size), Absent: make([]int32, size)}
	for i, c := range cells {
		heat.Values[i], heat.Nodes[i], heat.Risk[i] = label.Value(int(c.code)), c.nodes, float32(c.risk)
		heat.RunningOut[i], heat.Absent[i] = c.runningOut, c.absent
	}
	if len(members) <= mostMembers {
		heat.Members = seat(members, cells)
	}
	return heat, nil
}

// riskiest keeps the cells of the highest risk. It sorts only the risks, which is several times faster.
func riskiest(cells []cell, most int) []cell {
	if len(cells) <= most {
		return cells
	}
	risks := make([]uint32, len(cells))
	for i, c := range cells {
		risks[i] = math.Float32bits(float32(c.risk)) // which orders as the number does, since it is not negative
	}
	sorted := slices.Clone(risks)
	slices.Sort(sorted)
	top := sorted[len(sorted)-most:]
	least := top[0]
	ties, _ := slices.BinarySearch(top, least+1)
	kept := cells[:0]
	for i, c := range cells {
		if risks[i] == least {
			ties--
		}
		if risks[i] > least || risks[i] == least && ties >= 0 {
			kept = append(kept, c)
		}
	}
	return kept
}

// seat turns the members' label codes into the numbers of their cells, and orders them by name.
func seat(members []Member, cells []cell) []Member {
	byCode := make(map[int]int, len(cells))
	for i, c := range cells {
		byCode[int(c.code)] = i
	}
	for i := range members {
		members[i].Cell = byCode[members[i].Cell]
	}
	sortNaturally(members, func(m Member) string { return m.Node })
	return members
}

// sortNaturally orders items by name, with numbers by their size, so that r9 comes before r10.
func sortNaturally[T any](items []T, name func(T) string) {
	type keyed struct {
		key  string
		item *T
	}
	before, all := slices.Clone(items), make([]keyed, len(items))
	for i, item := range items {
		all[i] = keyed{naturalKey(name(item)), &before[i]}
	}
	slices.SortFunc(all, func(a, b keyed) int { return strings.Compare(a.key, b.key) })
	for i, k := range all {
		items[i] = *k.item
	}
}

// naturalKey puts each number's length before it.
func naturalKey(name string) string {
	key := make([]byte, 0, 64)
	for name != "" {
		digits := len(name) - len(strings.TrimLeft(name, "0123456789"))
		if digits > 0 {
			key = append(key, '0', byte(digits))
		}
		part := max(digits, 1)
		key, name = append(key, name[:part]...), name[part:]
	}
	return string(key)
}
