// Package slurm steers Slurm away from risky nodes, by their weights and by
// draining them. It works through sinfo and scontrol, and so with whatever
// version and authentication the site has.
package slurm

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/nodecast/nodecast/aggregator/internal/scheduler"
)

const (
	// callLimit is above the time that Slurm's own commands take to give up on a controller and its backup.
	callLimit = 2 * time.Minute
	// separator is the ASCII unit separator, which no one types into a reason.
	separator = "\x1f"
	// nodesPerUpdate keeps an argument far below the kernel's 128 KiB.
	nodesPerUpdate = 500
)

// Cluster is the Slurm that this machine's commands reach.
type Cluster struct {
	// Add is what the bands elevated, high and avoid add to a weight.
	Add   [3]uint32
	Drain bool
	// Run runs one of Slurm's commands and returns its output.
	Run func(ctx context.Context, program string, args ...string) (string, error)
}

// Default orders elevated and high nodes behind their equals, without crossing
// the gaps that sites leave between kinds of hardware, and those to avoid behind all.
func Default() Cluster {
	return Cluster{Add: [3]uint32{1, 2, 1_000_000}, Drain: true, Run: run}
}

func run(ctx context.Context, program string, args ...string) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, callLimit)
	defer cancel()
	var stderr bytes.Buffer
	cmd := exec.CommandContext(ctx, program, args...)
	// A user's own preferences would hide nodes or change the format.
	cmd.Env = slices.DeleteFunc(os.Environ(), func(v string) bool { return strings.HasPrefix(v, "SINFO_") })
	cmd.Stderr, cmd.WaitDelay = &stderr, time.Second
	out, err := cmd.Output()
	if errors.Is(err, exec.ErrNotFound) {
		return "", fmt.Errorf("%s is not on PATH; run this where Slurm's commands work", program)
	}
	if err != nil {
		return "", fmt.Errorf("%s: %w: %.300s", program, err, bytes.TrimSpace(append(stderr.Bytes(), out...)))
	}
	return string(out), nil
}

// node is a node as Slurm shows it.
type node struct {
	name, host string
	weight     uint32
	states     []string // such as idle and drain
	partitions []string
	reason     string
	// note is what we wrote in field. That is the first free one if we wrote none, and empty if none is free.
	note, field string
}

// Survey lists the nodes of all partitions, hidden ones included.
func (c Cluster) Survey(ctx context.Context) (scheduler.Survey, error) {
	var format []string
	for _, column := range []string{"NodeList", "NodeHost", "PartitionName", "Weight", "StateComplete", "Extra", "Comment", "Reason"} {
		format = append(format, column+":"+separator) // no width, so nothing is cut
	}
	out, err := c.Run(ctx, "sinfo", "--all", "--local", "--noheader", "--Node", "--Format", strings.Join(format, ","))
	if err != nil {
		return nil, fmt.Errorf("listing the Slurm nodes: %w", err)
	}
	nodes, err := parse(out)
	return &survey{c, nodes}, err
}

// parse reads a record for each node and partition. A reason may hold line breaks.
func parse(out string) (nodes []node, err error) {
	const columns = 8
	positions := map[string]int{}
	for record := range slices.Chunk(strings.Split(out, separator), columns) {
		if len(record) == 1 && strings.TrimSpace(record[0]) == "" {
			break
		}
		if len(record) < columns {
			return nil, fmt.Errorf("sinfo printed %.100q, which is not a node; Slurm 22.05 or later is needed", strings.Join(record, " "))
		}
		name := strings.TrimSpace(record[0])
		weight, err := strconv.ParseUint(record[3], 10, 32)
		if err != nil {
			return nil, fmt.Errorf("sinfo gave %.100q the weight %.20q, which is not a number", name, record[3])
		}
		if _, seen := positions[name]; !seen {
			positions[name] = len(nodes)
			note, field := findNote(unless(record[5], "(null)"), unless(record[6], "(null)"))
			nodes = append(nodes, node{name: name, host: record[1], weight: uint32(weight),
				states: strings.Split(strings.ToLower(record[4]), "+"), note: note, field: field, reason: unless(record[7], "none")})
		}
		n := &nodes[positions[name]]
		n.partitions = append(n.partitions, record[2])
	}
	return nodes, nil
}

func findNote(extra, comment string) (note, field string) {
	switch {
	case strings.HasPrefix(extra, ours):
		return extra, "Extra"
	case strings.HasPrefix(comment, ours):
		return comment, "Comment"
	case extra == "":
		return "", "Extra"
	case comment == "":
		return "", "Comment"
	}
	return "", ""
}

func unless(text, placeholder string) string {
	if text == placeholder {
		return ""
	}
	return text
}

// update is the settings of one `scontrol update`.
type update [2]string

// updates gathers the nodes that get the same settings, in the order first seen.
type updates struct {
	order []update
	nodes map[update][]string
}

func (u *updates) add(node string, settings update) {
	if u.nodes == nil {
		u.nodes = map[update][]string{}
	}
	if u.nodes[settings] == nil {
		u.order = append(u.order, settings)
	}
	u.nodes[settings] = append(u.nodes[settings], node)
}

func (c Cluster) apply(ctx context.Context, u updates) error {
	const patience = 3 // after so many refusals, the fault is not with a node
	var faults []error
	for _, settings := range u.order {
		for nodes := range slices.Chunk(u.nodes[settings], nodesPerUpdate) {
			args := append([]string{"update", "NodeName=" + strings.Join(nodes, ",")}, slices.DeleteFunc(slices.Clone(settings[:]), func(s string) bool { return s == "" })...)
			if _, err := c.Run(ctx, "scontrol", args...); err != nil {
				faults = append(faults, fmt.Errorf("setting %s on %.60s (only root and SlurmUser may): %w", settings[0], strings.Join(nodes, ","), err))
			}
			if len(faults) == patience {
				return errors.Join(faults...)
			}
		}
	}
	return errors.Join(faults...)
}
