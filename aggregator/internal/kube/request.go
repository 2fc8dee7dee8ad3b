package kube

import (
	"errors"
	"fmt"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/nodecast/nodecast/aggregator/internal/placement"
)

// request is the scheduler's ExtenderArgs. It has NodeNames if the extender is
// configured as nodeCacheCapable, and otherwise Nodes.
type request struct {
	NodeNames *placement.List
	Nodes     *nodeList
}

type nodeList struct {
	Items wholeNodes `json:"items"`
}

// wholeNodes is a list that is refused as soon as it is too long.
type wholeNodes []wholeNode

func (c *wholeNodes) UnmarshalJSONFrom(dec *jsontext.Decoder) error {
	open, err := dec.ReadToken()
	if err != nil || open.Kind() == 'n' {
		return err
	}
	if open.Kind() != '[' {
		return errors.New("it is not a list")
	}
	for dec.PeekKind() != ']' {
		if len(*c) == placement.MaxCandidates {
			return fmt.Errorf("it is longer than the limit of %d", placement.MaxCandidates)
		}
		*c = append(*c, wholeNode{})
		if err := json.UnmarshalDecode(dec, &(*c)[len(*c)-1]); err != nil {
			return err
		}
	}
	_, err = dec.ReadToken()
	return err
}

// wholeNode keeps a Node as it came, since a filter must send it back.
type wholeNode struct {
	name string
	text jsontext.Value
}

func (n *wholeNode) UnmarshalJSONFrom(dec *jsontext.Decoder) error {
	var parts struct{ Metadata struct{ Name string } }
	text, err := dec.ReadValue()
	if err == nil {
		err = json.Unmarshal(text, &parts, lenient)
	}
	n.name, n.text = parts.Metadata.Name, text.Clone()
	return err
}

func (n wholeNode) MarshalJSONTo(enc *jsontext.Encoder) error { return enc.WriteValue(n.text) }

// lenient reads as Kubernetes's own encoding/json does.
var lenient = json.JoinOptions(json.MatchCaseInsensitiveNames(true), jsontext.AllowDuplicateNames(true))

func (r *request) names() []string {
	if r.NodeNames != nil {
		return *r.NodeNames
	}
	names := make([]string, len(r.Nodes.Items))
	for i, n := range r.Nodes.Items {
		names[i] = n.name
	}
	return names
}
