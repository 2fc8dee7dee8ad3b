package harness

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

// Aggregator is a running `nodecast serve` on loopback.
type Aggregator struct {
	*Process
	State, URL, NATS string
	args             []string
}

// Serve starts an aggregator with a new state folder and waits until it is healthy.
func Serve(t testing.TB, flags ...string) *Aggregator {
	t.Helper()
	listen := FreeAddr(t)
	a := &Aggregator{State: filepath.Join(t.TempDir(), "state"), URL: "http://" + listen, NATS: FreeAddr(t)}
	a.args = append([]string{"serve", "--state", a.State, "--listen", listen, "--nats-listen", a.NATS}, flags...)
	a.Restart(t)
	return a
}

// Restart starts a stopped aggregator again, on the same folder and addresses.
func (a *Aggregator) Restart(t testing.TB) {
	t.Helper()
	a.Process = Start(t, nil, Binary(t, "nodecast"), a.args...)
	Eventually(t, 2*time.Minute, func() error {
		_, err := Get(a.URL + "/healthz")
		return err
	})
}

// Run runs a nodecast command against the aggregator and returns its stdout.
func (a *Aggregator) Run(t testing.TB, args ...string) string {
	t.Helper()
	return Run(t, Binary(t, "nodecast"), append(args, "--state", a.State)...)
}

// Join enrols a node and returns its state folder.
func (a *Aggregator) Join(t testing.TB, name string) string {
	t.Helper()
	state := filepath.Join(t.TempDir(), "agent")
	Run(t, Binary(t, "nodecast-agent"), "join", strings.TrimSpace(a.Run(t, "token")), "--state", state, "--name", name)
	return state
}

// Get reads a URL that must answer 200.
func Get(url string) (string, error) {
	resp, err := (&http.Client{Timeout: time.Minute}).Get(url)
	if err != nil {
		return "", err
	}
	defer func() { _ = resp.Body.Close() }() // only read
	body, err := io.ReadAll(resp.Body)
	if err == nil && resp.StatusCode != http.StatusOK {
		err = fmt.Errorf("GET %s: %s: %s", url, resp.Status, body)
	}
	return string(body), err
}

// GetJSON is Get for a JSON answer.
func GetJSON[T any](url string) (out T, err error) {
	body, err := Get(url)
	if err == nil {
		err = json.Unmarshal([]byte(body), &out)
	}
	return out, err
}
