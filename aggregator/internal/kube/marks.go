package kube

import (
	"context"
	"fmt"
	"slices"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"github.com/nodecast/nodecast/aggregator/internal/placement"
	"github.com/nodecast/nodecast/aggregator/internal/scheduler"
)

const (
	// key is that of both the label and the taint. Their value is the band.
	key    = "nodecast/risk"
	effect = "PreferNoSchedule"
	// patchesAtOnce labels 5,000 nodes within a minute, without crowding the API server.
	patchesAtOnce = 4
)

// node is the part of a Node that we read.
type node struct {
	Metadata struct {
		Name, ResourceVersion string
		Labels                map[string]string
	}
	Spec struct{ Taints []taint }
}

// taint keeps every field, so that those of others are written back whole. All are strings.
type taint map[string]string

func (t taint) ours() bool { return t["key"] == key && t["effect"] == effect }

// marks are the values of our label and our taint, or "" for one that is absent.
type marks struct{ label, taint string }

func marksFor(band placement.Band) marks {
	if band >= placement.High {
		return marks{band.String(), band.String()}
	}
	// Even a typical node has the label, or pods that require a good band could not run on neutral advice.
	return marks{label: band.String()}
}

func (n node) marks() marks {
	m := marks{label: n.Metadata.Labels[key]}
	if i := slices.IndexFunc(n.Spec.Taints, taint.ours); i >= 0 {
		m.taint = n.Spec.Taints[i]["value"]
	}
	return m
}

// nodePatch is a JSON merge patch, in which null removes.
type nodePatch struct {
	Metadata struct {
		ResourceVersion string             `json:"resourceVersion,omitempty"`
		Labels          map[string]*string `json:"labels"`
	} `json:"metadata"`
	Spec struct {
		Taints []taint `json:"taints"`
	} `json:"spec,omitzero"`
}

func (n node) patch(want marks) (p nodePatch) {
	p.Metadata.Labels = map[string]*string{key: nil}
	if want.label != "" {
		p.Metadata.Labels[key] = &want.label
	}
	if n.marks().taint != want.taint {
		// The list can only be replaced whole, so it must be the one that was read.
		p.Metadata.ResourceVersion = n.Metadata.ResourceVersion
		p.Spec.Taints = slices.DeleteFunc(append([]taint{}, n.Spec.Taints...), taint.ours)
		if want.taint != "" {
			p.Spec.Taints = append(p.Spec.Taints, taint{"key": key, "value": want.taint, "effect": effect})
		}
	}
	return p
}

type survey struct {
	cluster *Cluster
	nodes   []node
}

func (s *survey) Names() []string {
	names := make([]string, len(s.nodes))
	for i, n := range s.nodes {
		names[i] = n.Metadata.Name
	}
	return names
}

func (s *survey) Follow(answer scheduler.Answer) scheduler.Plan {
	return s.plan(func(i int) (marks, string) { return marksFor(answer.Nodes[i].Band), answer.Nodes[i].Reason })
}

func (s *survey) Remove() scheduler.Plan {
	return s.plan(func(int) (marks, string) { return marks{}, "" })
}

type edit struct {
	node node
	want marks
}

func (s *survey) plan(wanted func(position int) (m marks, reason string)) (plan scheduler.Plan) {
	var taints, labels []edit
	for i, n := range s.nodes {
		has := n.marks()
		want, reason := wanted(i)
		note := func(what, from, to string) {
			if from != to {
				plan.Changes = append(plan.Changes, scheduler.Change{Node: n.Metadata.Name, What: what, From: from, To: to, Reason: reason})
			}
		}
		note("label", has.label, want.label)
		note("taint", has.taint, want.taint)
		if has.taint != want.taint {
			taints = append(taints, edit{n, want})
		} else if has != want {
			labels = append(labels, edit{n, want})
		}
	}
	// Taints go first, as they are what steers pods.
	plan.Apply = func(ctx context.Context) error { return s.cluster.apply(ctx, slices.Concat(taints, labels)) }
	return plan
}

func (c *Cluster) apply(ctx context.Context, edits []edit) error {
	var (
		patches errgroup.Group
		failed  atomic.Int32
	)
	patches.SetLimit(patchesAtOnce)
	for _, e := range edits {
		patches.Go(func() error {
			if err := c.mark(ctx, e.node, e.want); err != nil {
				failed.Add(1)
				return fmt.Errorf("%s: %w", e.node.Metadata.Name, err)
			}
			return nil
		})
	}
	if err := patches.Wait(); err != nil {
		return fmt.Errorf("%d of %d nodes could not be changed, such as %w", failed.Load(), len(edits), err)
	}
	return nil
}
