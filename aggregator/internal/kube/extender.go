// Package kube steers Kubernetes away from risky nodes: as a scheduler
// extender, or by a label and a taint on each node.
package kube

import (
	"bytes"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"sync"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/prometheus/client_golang/prometheus"

	"github.com/nodecast/nodecast/aggregator/internal/fleet"
	"github.com/nodecast/nodecast/aggregator/internal/placement"
)

const (
	// maxRequest holds 5,000 whole Node objects, the most that Kubernetes supports, of 50 KB each.
	maxRequest = 256 << 20
	readLimit  = time.Minute
)

// scores are by band, on the scheduler's scale of 0 to 10. Low is barely above
// typical, so that the scheduler's own spreading still decides between sound nodes.
var scores = [...]int{placement.Low: 10, placement.Typical: 9, placement.Elevated: 6, placement.High: 3, placement.Avoid: 0}

// Extender answers kube-scheduler from the latest ranking.
type Extender struct {
	snapshot   func() *fleet.Snapshot
	names      *placement.Names
	durations  *prometheus.HistogramVec
	candidates *prometheus.CounterVec
}

// NewExtender makes an extender.
func NewExtender(snapshot func() *fleet.Snapshot, names *placement.Names) *Extender {
	return &Extender{snapshot: snapshot, names: names,
		durations: prometheus.NewHistogramVec(prometheus.HistogramOpts{
			Name: "nodecast_extender_request_duration_seconds", Help: "How long answering kube-scheduler took.",
			Buckets: []float64{0.0005, 0.001, 0.0025, 0.005, 0.01, 0.05, 0.25, 1},
		}, []string{"verb"}),
		candidates: prometheus.NewCounterVec(prometheus.CounterOpts{
			Name: "nodecast_extender_candidates_total", Help: "Nodes that kube-scheduler asked about, by whether nodecast knew their names.",
		}, []string{"known"}),
	}
}

// Collectors are the extender's metrics.
func (e *Extender) Collectors() []prometheus.Collector {
	return []prometheus.Collector{e.durations, e.candidates}
}

// Priority is the scheduler's HostPriority.
type Priority struct {
	Host  string
	Score int `minimum:"0" maximum:"10" doc:"Higher is better"`
}

// Prioritize scores every candidate by its band.
func (e *Extender) Prioritize() http.Handler {
	// It writes the list of Priority itself, in a third of the time that reflection takes.
	return e.handler("prioritize", func(out *bytes.Buffer, j judged) error {
		out.WriteByte('[')
		for i, name := range j.names {
			item := out.AvailableBuffer()
			if i > 0 {
				item = append(item, ',')
			}
			item, err := jsontext.AppendQuote(append(item, `{"Host":`...), name)
			if err != nil {
				return err
			}
			out.Write(append(strconv.AppendInt(append(item, `,"Score":`...), int64(scores[j.bands[i]]), 10), '}'))
		}
		return out.WriteByte(']')
	})
}

// filtered is the scheduler's ExtenderFilterResult.
type filtered struct {
	request
	// Nodes that fail in this way are not tried for preemption.
	FailedAndUnresolvableNodes map[string]string
}

// Filter rejects the candidates of the band Avoid, unless that is all of them.
func (e *Extender) Filter() http.Handler {
	return e.handler("filter", func(out *bytes.Buffer, j judged) error {
		return json.MarshalWrite(out, j.filter(), jsontext.AllowDuplicateNames(true))
	})
}

func (j judged) filter() filtered {
	result := filtered{j.request, map[string]string{}}
	var passed []int
	for i, band := range j.bands {
		if band != placement.Avoid {
			passed = append(passed, i)
		}
	}
	if len(passed) == 0 {
		return result
	}
	for i, band := range j.bands {
		if band == placement.Avoid {
			// The scheduler shows each distinct reason in the pod's events, to whoever may read those.
			result.FailedAndUnresolvableNodes[j.names[i]] = "nodecast advises against the node"
		}
	}
	if j.NodeNames != nil {
		result.request = request{NodeNames: new(pick(*j.NodeNames, passed))}
	} else {
		result.Nodes = &nodeList{pick(j.Nodes.Items, passed)}
	}
	return result
}

func pick[S ~[]T, T any](from S, positions []int) S {
	picked := make(S, len(positions))
	for i, position := range positions {
		picked[i] = from[position]
	}
	return picked
}

// judged is a request with the band of each candidate.
type judged struct {
	request
	names []string
	bands []placement.Band
}

func (e *Extender) judge(req request) judged {
	advice := e.names.Promptly(e.snapshot()).Advise(time.Now())
	j, known := judged{request: req, names: req.names()}, 0
	matches := advice.Match(j.names)
	j.bands = advice.Bands(matches)
	for _, m := range matches {
		if m.Known() {
			known++
		}
	}
	e.candidates.WithLabelValues("true").Add(float64(known))
	e.candidates.WithLabelValues("false").Add(float64(len(j.names) - known))
	return j
}

// buffers let a request be read, and its answer written, in one piece. In small
// ones, the two sides wait for each other's turn on a core dozens of times.
var buffers = sync.Pool{New: func() any { return new(bytes.Buffer) }}

func (e *Extender) handler(verb string, answer func(*bytes.Buffer, judged) error) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		began := time.Now()
		_ = http.NewResponseController(w).SetReadDeadline(began.Add(readLimit)) // fails only without a connection
		var req request
		buffer := buffers.Get().(*bytes.Buffer)
		defer buffers.Put(buffer)
		buffer.Reset()
		_, err := buffer.ReadFrom(http.MaxBytesReader(w, r.Body, maxRequest))
		if err == nil {
			err = json.Unmarshal(buffer.Bytes(), &req, lenient)
		}
		if err == nil && req.NodeNames == nil && req.Nodes == nil {
			err = errors.New("it has neither NodeNames nor Nodes")
		}
		if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
			http.Error(w, fmt.Sprintf("the request is past the limit of %d bytes; set nodeCacheCapable", maxRequest), http.StatusRequestEntityTooLarge)
			return
		}
		if err != nil {
			http.Error(w, fmt.Sprintf("reading the scheduler's request: %.300s", err), http.StatusBadRequest)
			return
		}
		buffer.Reset()
		if err := answer(buffer, e.judge(req)); err != nil {
			http.Error(w, fmt.Sprintf("writing the answer: %.300s", err), http.StatusInternalServerError)
			return
		}
		w.Header().Set("Content-Type", "application/json")
		w.Header().Set("Content-Length", strconv.Itoa(buffer.Len()))
		_, _ = buffer.WriteTo(w) // fails only if the caller has gone
		e.durations.WithLabelValues(verb).Observe(time.Since(began).Seconds())
	})
}
