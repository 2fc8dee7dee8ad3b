package migration

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"time"
)

// Event is what a hook receives. It may come more than once, with the same ID.
type Event struct {
	ID     string    `json:"id"`
	Event  string    `json:"event"` // "enter" or "leave"
	Node   string    `json:"node"`
	Time   time.Time `json:"time"`
	Reason string    `json:"reason"`
}

func (e Entry) event() Event {
	kind := "leave"
	if e.Listed {
		kind = "enter"
	}
	return Event{fmt.Sprintf("%d-%s-%s", e.Since.UnixMilli(), kind, e.Node), kind, e.Node, e.Since, e.Reason}
}

// tell delivers one event to the configured hook.
func tell(ctx context.Context, c Config, e Event) error {
	ctx, cancel := context.WithTimeout(ctx, c.Timeout.Duration)
	defer cancel()
	body, err := json.Marshal(e)
	if err != nil {
		return err
	}
	if c.Webhook != "" {
		return post(ctx, c, body)
	}
	cmd := exec.CommandContext(ctx, c.Command[0], c.Command[1:]...)
	cmd.Env = append(os.Environ(), "NODECAST_EVENT="+e.Event, "NODECAST_NODE="+e.Node, "NODECAST_REASON="+e.Reason)
	cmd.Stdin, cmd.SysProcAttr, cmd.WaitDelay = bytes.NewReader(body), &syscall.SysProcAttr{Setpgid: true}, time.Second
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	if err := cmd.Run(); err != nil {
		return fmt.Errorf("%s: %w", c.Command[0], errors.Join(err, ctx.Err()))
	}
	return nil
}

func post(ctx context.Context, c Config, body []byte) error {
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, c.Webhook, bytes.NewReader(body))
	if err != nil {
		return errors.New("migration.webhook is not a URL")
	}
	req.Header.Set("Content-Type", "application/json")
	if c.WebhookTokenFile != "" {
		token, err := os.ReadFile(c.WebhookTokenFile)
		if err != nil {
			return err
		}
		req.Header.Set("Authorization", "Bearer "+strings.TrimSpace(string(token)))
	}
	// A redirect would turn the POST into a GET, whose success would mean nothing.
	client := http.Client{CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}
	resp, err := client.Do(req)
	if failure, ok := errors.AsType[*url.Error](err); ok {
		return fmt.Errorf("webhook: %w", failure.Err) // without the URL, which may hold a secret
	}
	if resp.StatusCode/100 != 2 {
		err = fmt.Errorf("the webhook answered %d", resp.StatusCode)
	}
	return errors.Join(err, resp.Body.Close())
}
