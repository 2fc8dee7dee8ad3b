package live

import (
	"cmp"
	"math"
	"slices"
	"time"

	"github.com/nodecast/nodecast/aggregator/internal/fleet"
	"github.com/nodecast/nodecast/common/signal"
	"github.com/nodecast/nodecast/models/dataset"
)

const (
	// A group needs leastPeers to say what is normal, and mostPeers are sampled from a larger one.
	leastPeers, mostPeers = 4, 200
	// tenthToNinetieth is that range of a normal distribution, in standard deviations.
	tenthToNinetieth = 2.56
)

// Peers are the nodes that one is compared with.
type Peers struct {
	Label string `json:"label,omitempty" doc:"Absent for the whole fleet"`
	Value string `json:"value,omitempty"`
	Nodes int    `json:"nodes"`
}

// SignalSeries is a signal's hourly means on a node and among its peers. Null is no reading.
type SignalSeries struct {
	Name     string     `json:"name"`
	Unit     string     `json:"unit,omitempty"`
	Values   []*float32 `json:"values"`
	Median   []*float32 `json:"median" doc:"Of the peers"`
	Low      []*float32 `json:"low" doc:"The peers' 10th percentile"`
	High     []*float32 `json:"high" doc:"The peers' 90th percentile"`
	Distance float64    `json:"distance" doc:"Of the latest value from the peers' median, in their standard deviations"`
}

// peersOf samples the nodes that share a node's value of a label, or the fleet if they are too few.
func peersOf(s *fleet.Snapshot, name, by string) (Peers, []fleet.ID) {
	self, ranked := s.Find(name)
	var peers Peers
	var label *fleet.Label
	if ranked && self.Label(by) != "" && s.GroupSize(by, self.Label(by)) > leastPeers {
		peers, label = Peers{Label: by, Value: self.Label(by)}, s.Label(by)
	}
	var ids []fleet.ID
	for n := range s.Unordered() {
		if n != self && label.Code(n) == label.Code(self) {
			ids = append(ids, n.ID())
		}
	}
	peers.Nodes = len(ids)
	sample := make([]fleet.ID, min(len(ids), mostPeers))
	for i := range sample {
		sample[i] = ids[i*len(ids)/len(sample)]
	}
	return peers, sample
}

// compareSignals gives each signal that the node has.
func compareSignals(features *dataset.State, id fleet.ID, peers []fleet.ID, hours []time.Time) []SignalSeries {
	names := features.Signals()
	series, theirs := make([]SignalSeries, len(names)), make([][]float32, len(names))
	for j, name := range names {
		blank := func() []*float32 { return make([]*float32, len(hours)) }
		series[j] = SignalSeries{Name: name, Values: blank(), Median: blank(), Low: blank(), High: blank()}
		if builtIn, ok := signal.Named(name); ok {
			series[j].Unit = string(builtIn.Unit())
		}
	}
	var row []float32
	readings := func(id fleet.ID, hour time.Time, use func(signal int, x float32)) {
		row = features.Get(dataset.NodeID(id), hour, row)
		for j, x := range row[:min(len(row), len(names))] {
			if !math.IsNaN(float64(x)) {
				use(j, x)
			}
		}
	}
	for k, hour := range hours {
		readings(id, hour, func(j int, x float32) { series[j].Values[k] = &x })
		for _, peer := range peers {
			readings(peer, hour, func(j int, x float32) { theirs[j] = append(theirs[j], x) })
		}
		for j := range series {
			series[j].compare(k, theirs[j])
			theirs[j] = theirs[j][:0]
		}
	}
	series = slices.DeleteFunc(series, func(s SignalSeries) bool {
		return !slices.ContainsFunc(s.Values, func(x *float32) bool { return x != nil })
	})
	slices.SortFunc(series, func(a, b SignalSeries) int {
		return cmp.Or(cmp.Compare(math.Abs(b.Distance), math.Abs(a.Distance)), cmp.Compare(a.Name, b.Name))
	})
	return series
}

// compare sets one hour's percentiles from the peers' readings, which it sorts.
func (s *SignalSeries) compare(hour int, peers []float32) {
	if len(peers) == 0 {
		return
	}
	slices.Sort(peers)
	last := len(peers) - 1
	low, median, high := peers[last/10], peers[last/2], peers[last-last/10]
	s.Low[hour], s.Median[hour], s.High[hour] = &low, &median, &high
	if s.Values[hour] == nil {
		return
	}
	// Where the peers all agree, as on zero errors, a tenth of the larger value stands for their spread.
	own := float64(*s.Values[hour])
	spread := max(math.Abs(own), math.Abs(float64(median))) / 10
	if high > low {
		spread = (float64(high) - float64(low)) / tenthToNinetieth
	}
	if s.Distance = 0; spread > 0 {
		s.Distance = (own - float64(median)) / spread
	}
}
