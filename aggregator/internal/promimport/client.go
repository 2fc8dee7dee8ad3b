package promimport

import (
	"bytes"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"strconv"
	"strings"
	"time"
)

// Access says how to reach a Prometheus. Secrets come from files, to keep them out of process lists.
type Access struct {
	URL                       string
	TokenFile                 string
	User, PasswordFile        string
	CAFile, CertFile, KeyFile string
	Headers                   map[string]string
}

const (
	requestTimeout = 5 * time.Minute // Prometheus itself gives up after two
	maxAnswerBytes = 256 << 20
	attempts       = 5
)

// errTooLarge is an answer that a smaller query would get.
var errTooLarge = errors.New("the query is past the server's limits")

// Client calls the range-query API.
type Client struct {
	base   *url.URL
	header http.Header
	http   *http.Client
	// backoff is the first wait before trying again; it doubles each time.
	backoff time.Duration
}

// NewClient reads the secrets. It makes no call yet.
func NewClient(a Access) (*Client, error) {
	base, err := url.Parse(a.URL)
	if err != nil || base.Host == "" || base.Scheme != "http" && base.Scheme != "https" {
		return nil, errors.New("give Prometheus's address as a URL, such as http://localhost:9090")
	}
	var faults []error
	read := func(path string) (data []byte) {
		if path != "" {
			data, err = os.ReadFile(path)
			faults = append(faults, err)
		}
		return bytes.TrimSpace(data)
	}
	header := http.Header{"Content-Type": {"application/x-www-form-urlencoded"}}
	for name, value := range a.Headers {
		header.Set(name, value)
	}
	if a.TokenFile != "" {
		header.Set("Authorization", "Bearer "+string(read(a.TokenFile)))
	}
	if a.User != "" {
		base.User = url.UserPassword(a.User, string(read(a.PasswordFile)))
	}
	config := &tls.Config{MinVersion: tls.VersionTLS12}
	if a.CAFile != "" {
		if config.RootCAs = x509.NewCertPool(); !config.RootCAs.AppendCertsFromPEM(read(a.CAFile)) {
			faults = append(faults, fmt.Errorf("%s holds no PEM certificate", a.CAFile))
		}
	}
	if a.CertFile != "" {
		pair, err := tls.LoadX509KeyPair(a.CertFile, a.KeyFile)
		config.Certificates, faults = []tls.Certificate{pair}, append(faults, err)
	}
	transport := http.DefaultTransport.(*http.Transport).Clone()
	transport.TLSClientConfig = config
	return &Client{base, header, &http.Client{Transport: transport, Timeout: requestTimeout}, time.Second}, errors.Join(faults...)
}

// Address is the server's URL without credentials.
func (c *Client) Address() string {
	return (&url.URL{Scheme: c.base.Scheme, Host: c.base.Host, Path: strings.TrimRight(c.base.Path, "/")}).String()
}

// series is one line of a range query's answer.
type series struct {
	Metric map[string]string
	Values []point
}

type point struct{ time, value float64 }

// UnmarshalJSON reads [1700000000,"1.5"].
func (p *point) UnmarshalJSON(data []byte) error {
	at, value, _ := bytes.Cut(data, []byte(","))
	var timeErr, valueErr error
	p.time, timeErr = strconv.ParseFloat(string(bytes.Trim(at, "[ \n\t")), 64)
	p.value, valueErr = strconv.ParseFloat(string(bytes.Trim(value, "]\" \n\t")), 64)
	return errors.Join(timeErr, valueErr)
}

// queryRange waits out a server that is busy or restarting, for about fifteen seconds.
func (c *Client) queryRange(ctx context.Context, query string, first, last time.Time, step time.Duration) ([]series, error) {
	form := url.Values{
		"query": {query}, "start": {fmt.Sprint(first.Unix())}, "end": {fmt.Sprint(last.Unix())}, "step": {fmt.Sprint(int(step.Seconds()))},
	}.Encode()
	for attempt := 1; ; attempt++ {
		result, passing, err := c.post(ctx, form)
		if err == nil || !passing || attempt == attempts {
			return result, err
		}
		select {
		case <-ctx.Done():
			return nil, ctx.Err()
		case <-time.After(c.backoff << (attempt - 1)):
		}
	}
}

// post also says whether a fault may pass.
func (c *Client) post(ctx context.Context, form string) (_ []series, passing bool, _ error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, c.base.JoinPath("api/v1/query_range").String(), strings.NewReader(form))
	if err != nil {
		return nil, false, err
	}
	req.Header = c.header.Clone()
	resp, err := c.http.Do(req)
	if failure, ok := errors.AsType[*url.Error](err); ok {
		if _, untrusted := errors.AsType[*tls.CertificateVerificationError](err); untrusted {
			return nil, false, fmt.Errorf("%w; pass --ca", failure.Err)
		}
		return nil, true, failure.Err
	}
	defer func() { _ = resp.Body.Close() }() // only read
	body, err := io.ReadAll(io.LimitReader(resp.Body, maxAnswerBytes))
	if err != nil {
		return nil, true, err
	}
	var answer struct {
		Status, ErrorType, Error string
		Warnings                 []string
		Data                     struct{ Result []series }
	}
	undecoded, status := json.Unmarshal(body, &answer), resp.StatusCode
	switch {
	case status == http.StatusUnauthorized || status == http.StatusForbidden:
		return nil, false, fmt.Errorf("it answered %s; pass --token-file, --user with --password-file, or --cert with --key", resp.Status)
	// Prometheus answers 422 for too many samples and 503 for a timeout; a proxy before it, 504.
	case status == http.StatusUnprocessableEntity || answer.ErrorType == "timeout" || status == http.StatusGatewayTimeout || len(body) == maxAnswerBytes:
		return nil, false, fmt.Errorf("%w: %s", errTooLarge, answer.Error)
	case answer.Error != "":
		return nil, status >= 500 || status == http.StatusTooManyRequests, errors.New(answer.Error)
	case undecoded != nil || answer.Status != "success":
		return nil, status >= 500 || status == http.StatusTooManyRequests, fmt.Errorf("it answered %s and %.80q, which is not the query API", resp.Status, body)
	}
	for _, warning := range answer.Warnings {
		// The engine's notes on a query begin so. Any other warning is of missing data, which would read as failures.
		if !strings.HasPrefix(warning, "PromQL ") {
			return nil, true, fmt.Errorf("the answer is incomplete: %s", warning)
		}
	}
	return answer.Data.Result, false, nil
}
