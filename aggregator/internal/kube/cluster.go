package kube

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"time"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/nodecast/nodecast/aggregator/internal/scheduler"
)

const (
	pageSize  = 500 // as kubectl's
	callLimit = time.Minute
	// fieldManager names us in a node's managedFields.
	fieldManager = "nodecast"
)

// Cluster is the nodes of one Kubernetes API server.
type Cluster struct {
	http  *http.Client
	nodes *url.URL
}

// Connect finds credentials as kubectl does: in the given file, $KUBECONFIG,
// ~/.kube/config, or the pod's service account. Both arguments may be empty.
func Connect(kubeconfig, contextName string) (*Cluster, error) {
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	rules.ExplicitPath = kubeconfig
	config, err := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, &clientcmd.ConfigOverrides{CurrentContext: contextName}).ClientConfig()
	if clientcmd.IsEmptyConfig(err) {
		return nil, errors.New("found no Kubernetes credentials: pass --kubeconfig, set KUBECONFIG, or run in a pod")
	}
	if err != nil {
		return nil, fmt.Errorf("reading the Kubernetes credentials: %w", err)
	}
	config.UserAgent, config.Timeout = fieldManager, callLimit
	server, _, urlErr := rest.DefaultServerUrlFor(config)
	client, err := rest.HTTPClientFor(config)
	if err := errors.Join(urlErr, err); err != nil {
		return nil, fmt.Errorf("using the Kubernetes credentials: %w", err)
	}
	return &Cluster{client, server.JoinPath("api/v1/nodes")}, nil
}

// refusal is the API server's answer to a call that it did not carry out.
type refusal struct {
	status  int
	Message string
}

func (r *refusal) Error() string {
	return fmt.Sprintf("Kubernetes answered %d %s: %s", r.status, http.StatusText(r.status), r.Message)
}

func refused(err error, status int) bool {
	r, ok := errors.AsType[*refusal](err)
	return ok && r.status == status
}

// call waits and tries again for as long as a busy server asks it to, a few times.
func call[O any](ctx context.Context, c *Cluster, method, name string, query url.Values, body []byte) (out O, err error) {
	const tries = 5
	at := c.nodes.JoinPath(name)
	at.RawQuery = query.Encode()
	for try := 1; ; try++ {
		req, err := http.NewRequestWithContext(ctx, method, at.String(), bytes.NewReader(body))
		if err != nil {
			return out, err
		}
		req.Header.Set("Accept", "application/json")
		if body != nil {
			req.Header.Set("Content-Type", "application/merge-patch+json")
		}
		resp, err := c.http.Do(req)
		if err != nil {
			return out, err
		}
		if resp.StatusCode == http.StatusOK {
			err = json.NewDecoder(resp.Body).Decode(&out)
			return out, errors.Join(err, resp.Body.Close())
		}
		r := &refusal{status: resp.StatusCode}
		_ = json.NewDecoder(io.LimitReader(resp.Body, 1<<16)).Decode(r) // a proxy's page has no message
		_ = resp.Body.Close()                                           // the status is the fault to report
		seconds, unasked := strconv.Atoi(resp.Header.Get("Retry-After"))
		if unasked != nil || try == tries {
			return out, r
		}
		select {
		case <-ctx.Done():
			return out, ctx.Err()
		case <-time.After(min(time.Duration(seconds)*time.Second, callLimit)):
		}
	}
}

// Survey lists the nodes, a page at a time.
func (c *Cluster) Survey(ctx context.Context) (scheduler.Survey, error) {
	type page struct {
		Metadata struct{ Continue string }
		Items    []node
	}
	s, query := &survey{cluster: c}, url.Values{"limit": {strconv.Itoa(pageSize)}}
	for {
		p, err := call[page](ctx, c, http.MethodGet, "", query, nil)
		if err != nil {
			return nil, fmt.Errorf("listing the Kubernetes nodes: %w", err)
		}
		if s.nodes = append(s.nodes, p.Items...); p.Metadata.Continue == "" {
			return s, nil
		}
		query.Set("continue", p.Metadata.Continue)
	}
}

// mark gives a node its marks. If the node has changed since it was read, it reads it again.
func (c *Cluster) mark(ctx context.Context, n node, want marks) (err error) {
	const tries = 5 // a kubelet writes its node every 10 s at most
	for range tries {
		var body []byte
		if body, err = json.Marshal(n.patch(want)); err != nil {
			return err
		}
		_, err = call[struct{}](ctx, c, http.MethodPatch, n.Metadata.Name, url.Values{"fieldManager": {fieldManager}}, body)
		if !refused(err, http.StatusConflict) {
			break
		}
		var readErr error
		if n, readErr = call[node](ctx, c, http.MethodGet, n.Metadata.Name, nil, nil); readErr != nil {
			err = readErr
			break
		}
	}
	if refused(err, http.StatusNotFound) { // the node has left the cluster
		return nil
	}
	return err
}
