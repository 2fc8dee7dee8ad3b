//go:build e2e

package faults

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/nodecast/nodecast/common/wire"
	"github.com/nodecast/nodecast/packaging/e2e/harness"
)

// single is one aggregator on its embedded server, with agents.
type single struct {
	*harness.Aggregator
	agents []*agent
}

func startSingle(t *testing.T, agents int) *single {
	dir := t.TempDir()
	s := &single{Aggregator: harness.Serve(t, "--config", harness.WriteFile(t, filepath.Join(dir, "nodecast.toml"), aggregatorConfig))}
	token, err := wire.ParseToken(s.Run(t, "token"))
	harness.Must(t, err)
	for i := range agents {
		s.agents = append(s.agents, startAgent(t, fmt.Sprint("agent-", i), filepath.Join(dir, "service"), func(*cable) *wire.Token { return token }))
	}
	return s
}

func (s *single) checkCounts(t *testing.T) {
	for _, a := range s.agents {
		last := a.finish(t, s.URL)
		harness.Eventually(t, patience/4, func() error { return counted(s.URL, a.name, last.Epoch, last.Seq) })
	}
	if records := failures(t, s.State); len(records) > 0 {
		t.Errorf("false failure records: %q", records)
	}
}

func TestKillingTheEmbeddedServerLosesNothing(t *testing.T) {
	s, random := startSingle(t, 3), rand.New(rand.NewPCG(*seed, 0))
	var shaking sync.WaitGroup
	t.Cleanup(shaking.Wait)
	for i, a := range s.agents {
		shaking.Go(func() { shakeAgent(t, a, rand.New(rand.NewPCG(*seed, uint64(i+1))), 5, 2*time.Second) })
	}
	for range 8 {
		time.Sleep(between(random, 0, 4*time.Second))
		_ = s.Stop(syscall.SIGKILL) // it reports the signal
		s.Restart(t)
	}
	shaking.Wait()
	s.checkCounts(t)
}

func TestBackupAndRestoreOfARunningSystem(t *testing.T) {
	s, file := startSingle(t, 1), filepath.Join(t.TempDir(), "backup")
	harness.Eventually(t, patience, func() error {
		_, err := harness.Get(s.URL + "/api/v1/nodes/agent-0")
		return err
	})
	s.Run(t, "pause", "--reason", "kept by the backup")
	s.Run(t, "rotate", "ca")
	s.Run(t, "rotate", "ca", "--finish")
	s.Run(t, "rotate", "gossip")
	time.Sleep(7 * time.Second) // so that some reports are in a checkpoint, and some only in the log
	a := s.agents[0]
	a.suffer(t, kill, func() {
		s.Run(t, "backup", file)
		harness.Must(t, s.Stop(syscall.SIGTERM))
		harness.Must(t, os.RemoveAll(s.State))
		s.Run(t, "restore", file)
		s.Restart(t)
	})
	s.checkCounts(t)
	if permits, err := harness.Get(s.URL + "/api/v1/permits"); err != nil || !strings.Contains(permits, "kept by the backup") {
		t.Errorf("the pause was lost: %s, %v", permits, err)
	}
}
