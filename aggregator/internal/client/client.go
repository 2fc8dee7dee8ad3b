// Package client is how commands find and call a running aggregator.
package client

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/danielgtaylor/huma/v2"
	"github.com/spf13/cobra"

	"github.com/nodecast/nodecast/common/durable"
)

// Where an aggregator keeps its state and listens, unless told otherwise.
const (
	DefaultState  = "/var/lib/nodecast"
	DefaultListen = "127.0.0.1:7470"
)

// Endpoint is what `serve` leaves in its state folder for the commands on its machine.
type Endpoint struct {
	URL        string
	AdminToken string
	CA         []byte // PEM that verifies the server, if URL is https
	ServerName string // a name in the server's certificate, if URL's host is not one
}

var endpointFormat = durable.Format[Endpoint]{Name: "endpoint", Version: 1}

func endpointPath(state string) string { return filepath.Join(state, "endpoint") }

// Publish writes the endpoint for the folder's owner alone.
func (e Endpoint) Publish(state string) error { return endpointFormat.Save(endpointPath(state), &e) }

// Local reads the endpoint of the aggregator that runs on a state folder.
func Local(state string) (*Endpoint, error) { return endpointFormat.Load(endpointPath(state)) }

// Withdraw removes the endpoint when the server stops, so that no command
// sends the admin token to whatever takes the port next.
func Withdraw(state string) error { return os.Remove(endpointPath(state)) }

// Client calls one aggregator. Set its fields, or let Flags do so, before the first call.
type Client struct {
	Server    string // empty for the local one
	State     string // empty for DefaultState
	TokenFile string
	CAFile    string

	http     *http.Client
	endpoint Endpoint
	local    error // why the state folder gave no endpoint
}

// Flags adds the flags of a command about the live fleet.
func Flags(cmd *cobra.Command) *Client {
	c, f := new(Client), cmd.Flags()
	f.StringVar(&c.Server, "server", "", "`URL` of the aggregator (default $NODECAST_SERVER, else the local one)")
	f.StringVar(&c.State, "state", "", "state `folder` of the local aggregator (default $NODECAST_STATE, else "+DefaultState+")")
	f.StringVar(&c.TokenFile, "token-file", "", "`file` with the read or admin token (default $NODECAST_TOKEN, else the local aggregator's)")
	f.StringVar(&c.CAFile, "ca", "", "PEM `file` that verifies an https server (default $NODECAST_CA)")
	return c
}

func (c *Client) connect() error {
	state := cmp.Or(c.State, os.Getenv("NODECAST_STATE"))
	server := strings.TrimRight(cmp.Or(c.Server, os.Getenv("NODECAST_SERVER")), "/")
	if server != "" && !strings.Contains(server, "://") {
		return fmt.Errorf("--server %s: start it with http:// or https://", server)
	}
	local, err := Local(cmp.Or(state, DefaultState))
	switch c.local = err; {
	case err == nil && (server == "" || server == local.URL || state != ""):
		// The local secrets go to another address only if the folder was named too.
		c.endpoint = *local
	case server == "" && state != "" && errors.Is(err, fs.ErrNotExist):
		return fmt.Errorf("no aggregator is running on %s; start one with: nodecast serve --state %[1]s", state)
	case server == "" && state != "":
		return err
	}
	c.endpoint.URL = cmp.Or(server, c.endpoint.URL, "http://"+DefaultListen)
	c.endpoint.AdminToken = cmp.Or(os.Getenv("NODECAST_TOKEN"), c.endpoint.AdminToken)
	if c.TokenFile != "" {
		token, err := os.ReadFile(c.TokenFile)
		if err != nil {
			return err
		}
		c.endpoint.AdminToken = strings.TrimSpace(string(token))
	}
	config, err := c.trust()
	if err != nil {
		return err
	}
	transport := http.DefaultTransport.(*http.Transport).Clone()
	transport.TLSClientConfig = config
	transport.ResponseHeaderTimeout = 15 * time.Minute // above the longest training
	c.http = &http.Client{Transport: transport}
	return nil
}

func (c *Client) trust() (*tls.Config, error) {
	config := &tls.Config{MinVersion: tls.VersionTLS12, ServerName: c.endpoint.ServerName}
	pem, source := c.endpoint.CA, "the state folder"
	if file := cmp.Or(c.CAFile, os.Getenv("NODECAST_CA")); file != "" {
		var err error
		if pem, err = os.ReadFile(file); err != nil {
			return nil, err
		}
		source = file
	}
	if len(pem) > 0 {
		if config.RootCAs = x509.NewCertPool(); !config.RootCAs.AppendCertsFromPEM(pem) {
			return nil, fmt.Errorf("%s holds no PEM certificate", source)
		}
	}
	return config, nil
}

// Error is a refusal by the server.
type Error struct {
	Status int
	Detail string
}

func (e *Error) Error() string { return e.Detail }

// Stream makes a call and returns the body of a successful answer, for the caller to close.
func (c *Client) Stream(ctx context.Context, method, path, contentType string, body io.Reader) (io.ReadCloser, error) {
	if c.http == nil {
		if err := c.connect(); err != nil {
			return nil, err
		}
	}
	req, err := http.NewRequestWithContext(ctx, method, c.endpoint.URL+path, body)
	if err != nil {
		return nil, err
	}
	if contentType != "" {
		req.Header.Set("Content-Type", contentType)
	}
	if token := c.endpoint.AdminToken; token != "" && (req.URL.Scheme == "https" || method != http.MethodGet && OnLoopback(req.URL.Host)) {
		req.Header.Set("Authorization", "Bearer "+token)
	}
	resp, err := c.http.Do(req)
	if failure, ok := errors.AsType[*url.Error](err); ok {
		return nil, fmt.Errorf("cannot reach the aggregator at %s (is `nodecast serve` running? --server, --state and --ca say how to find it): %w", c.endpoint.URL, failure.Err)
	}
	if resp.StatusCode < http.StatusMultipleChoices {
		return resp.Body, nil
	}
	defer func() { _ = resp.Body.Close() }() // only read
	return nil, c.refusal(resp)
}

func (c *Client) refusal(resp *http.Response) error {
	text, _ := io.ReadAll(io.LimitReader(resp.Body, 1<<16)) // the status is the fault to report
	var problem huma.ErrorModel
	if json.Unmarshal(text, &problem) != nil || problem.Detail == "" {
		problem.Detail = fmt.Sprintf("%s answered %s: %.200q", resp.Request.URL.Redacted(), resp.Status, bytes.TrimSpace(text))
	}
	for _, e := range problem.Errors {
		problem.Detail += "; " + e.Error()
	}
	if resp.StatusCode == http.StatusUnauthorized {
		problem.Detail += "; on the aggregator's machine, run this as root or pass --state; elsewhere pass --token-file, with an https URL"
		if errors.Is(c.local, fs.ErrPermission) {
			problem.Detail += " (" + c.local.Error() + ")"
		}
	}
	return &Error{resp.StatusCode, problem.Detail}
}

// Get reads the JSON at path, which includes any query.
func Get[O any](ctx context.Context, c *Client, path string) (O, error) {
	return call[O](ctx, c, http.MethodGet, path, nil)
}

// Delete removes what is at path, and reads the JSON answer.
func Delete[O any](ctx context.Context, c *Client, path string) (O, error) {
	return call[O](ctx, c, http.MethodDelete, path, nil)
}

// Send makes a call with a JSON body, and reads the JSON answer.
func Send[O, I any](ctx context.Context, c *Client, method, path string, in I) (out O, err error) {
	body, err := json.Marshal(in)
	if err != nil {
		return out, err
	}
	return call[O](ctx, c, method, path, body)
}

func call[O any](ctx context.Context, c *Client, method, path string, body []byte) (out O, err error) {
	answer, err := c.Stream(ctx, method, path, "application/json", bytes.NewReader(body))
	if err != nil {
		return out, err
	}
	defer func() { _ = answer.Close() }() // only read
	if err := json.NewDecoder(answer).Decode(&out); err != nil {
		return out, fmt.Errorf("reading the answer to %s %s: %w", method, path, err)
	}
	return out, nil
}

// OnLoopback reports whether a host, with or without a port, names this machine's loopback.
func OnLoopback(hostport string) bool {
	host := (&url.URL{Host: hostport}).Hostname()
	return strings.EqualFold(host, "localhost") || net.ParseIP(host).IsLoopback()
}
