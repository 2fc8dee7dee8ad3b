package service

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/nodecast/nodecast/agent/internal/config"
	"github.com/nodecast/nodecast/agent/internal/history"
	"github.com/nodecast/nodecast/agent/internal/probe"
	"github.com/nodecast/nodecast/agent/internal/rejuvenate"
	"github.com/nodecast/nodecast/agent/internal/uplink"
)

// checkWait bounds each check that talks to something else.
const checkWait = 15 * time.Second

// Verdict is how a check came out.
type Verdict string

// The verdicts.
const (
	Passed  Verdict = "ok"
	Missing Verdict = "missing" // the agent works without it
	Failed  Verdict = "failed"
)

// Result is the outcome of one check.
type Result struct {
	Name    string
	Verdict Verdict
	Detail  string
	Mend    string
}

func verdict(name, detail string, err error, mend string) Result {
	if err != nil {
		return Result{name, Failed, strings.ReplaceAll(err.Error(), "\n", "; "), mend}
	}
	return Result{name, Passed, detail, ""}
}

// Check tests all that the agent needs. It changes nothing, and works beside a running service.
func Check(ctx context.Context, opt Options) []Result {
	cfg, err := config.Load(opt.Config)
	file := cmp.Or(opt.Config, config.DefaultPath)
	if _, statErr := os.Stat(file); statErr != nil {
		file = "the defaults, as there is no " + file
	}
	results := []Result{verdict("config", file, err, "mend the file; the checks below use the defaults")}
	if err != nil {
		cfg = config.Default()
	}
	state := checkState(opt.State)
	results = append(results, state)
	if state.Verdict == Passed {
		_, err := history.Load(opt.State)
		results = append(results,
			verdict("history", "", err, "the service replaces it, and learns the host afresh"),
			checkService(opt.State), checkConnection(ctx, opt.State), checkActing(ctx, cfg, opt))
		results = append(results, checkGossip(opt.State)...)
	}
	var labels []string
	for _, label := range probe.Labels(opt.Roots, cfg.Labels) {
		labels = append(labels, fmt.Sprintf("%s=%q", label.Name, label.Value))
	}
	results = append(results, verdict("labels", strings.Join(labels, " "), nil, ""))
	return append(results, checkSignals(ctx, cfg, opt.Roots)...)
}

func checkState(state string) Result {
	const name = "state folder"
	info, err := os.Stat(state)
	nearest := state
	for errors.Is(err, fs.ErrNotExist) && nearest != filepath.Dir(nearest) {
		nearest = filepath.Dir(nearest)
		info, err = os.Stat(nearest)
	}
	if err == nil && !info.IsDir() {
		err = unix.ENOTDIR
	}
	if err == nil {
		err = unix.Access(nearest, unix.R_OK|unix.W_OK|unix.X_OK)
	}
	switch {
	case err != nil:
		return verdict(name, "", fmt.Errorf("%s: %w", nearest, err), "run as root, or give another folder with --state")
	case nearest != state:
		return verdict(name, state+" can be made", nil, "")
	case info.Mode().Perm()&0o002 != 0:
		return verdict(name, "", fmt.Errorf("every user can write to %s", state), "chmod 700 "+state)
	}
	return verdict(name, state, nil, "")
}

func checkService(state string) Result {
	st, err := askService(state)
	if errors.Is(err, errNotRunning) {
		return Result{"service", Missing, "not running", "systemctl enable --now nodecast-agent, or nodecast-agent run"}
	}
	if err == nil && len(st.Problems) > 0 {
		err = errors.New(strings.Join(st.Problems, "; "))
	}
	return verdict("service", "running", err, "see journalctl -u nodecast-agent")
}

// checkGossip has nothing to say unless a joined service runs.
func checkGossip(state string) []Result {
	st, err := askService(state)
	switch {
	case err != nil || !st.Link.Joined:
		return nil
	case st.Gossip.Mend != "":
		return []Result{{"gossip", Missing, st.Gossip.Summary, st.Gossip.Mend}}
	}
	return []Result{verdict("gossip", st.Gossip.Summary, nil, "")}
}

func checkConnection(ctx context.Context, state string) Result {
	ctx, cancel := context.WithTimeout(ctx, checkWait)
	defer cancel()
	link, err := uplink.Check(ctx, state)
	if errors.Is(err, uplink.ErrNotJoined) || err == nil && !link.Joined {
		return Result{"connection", Missing, "not joined: this host works alone", "nodecast-agent join TOKEN, with a token from `nodecast token`"}
	}
	return verdict("connection", "connected as "+link.Node, err, "see that the aggregator runs and its NATS port is open; if the credential is refused, join again")
}

func checkActing(ctx context.Context, cfg config.Config, opt Options) Result {
	if why := opt.Roots.ObserveOnly(); why != "" {
		return Result{"rejuvenation", Missing, "only observing: " + why, "to act, the agent must run on the host itself"}
	}
	ctx, cancel := context.WithTimeout(ctx, checkWait)
	defer cancel()
	return verdict("rejuvenation", "", rejuvenate.Check(ctx, cfg.Rejuvenation, opt.State), "mend it, or turn the remedy off in [rejuvenation]")
}

// checkSignals reads every source twice, so that rates show.
func checkSignals(ctx context.Context, cfg config.Config, roots probe.Roots) []Result {
	var counter *probe.SyscallCounter
	if cfg.Signals.Syscalls {
		counter = probe.NewSyscallCounter(roots)
	}
	opt := probeOptions(cfg, roots, counter)
	opt.Patience = checkWait
	p := probe.New(opt)
	defer p.Close()
	p.Sample(ctx, true)
	window := time.After(probe.SyscallWindow)
	if counter != nil {
		counter.Count(ctx)
	}
	<-window
	p.Sample(ctx, true)

	var results []Result
	for _, source := range p.Sources() {
		r := verdict(source.Name, strings.Join(source.Gave(), ", "), source.Err, source.Mend)
		if source.Lacking() {
			r.Verdict = Missing
		}
		results = append(results, r)
	}
	return results
}
