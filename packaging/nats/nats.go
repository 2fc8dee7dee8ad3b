// Package nats holds the configuration of a NATS server for nodecast. The
// embedded server and a cluster's servers are all made from it, so they have
// the same accounts and permissions.
package nats

import (
	_ "embed"
	"strings"
	"text/template"

	"github.com/nodecast/nodecast/common/wire"
)

// The account that has JetStream, and the one that nodes are put in.
const StoreAccount, NodeAccount = "NODECAST", "NODECAST_NODES"

//go:embed server.conf
var serverConf string

// Server is what varies in a server's configuration.
type Server struct {
	Name, Listen string
	Store        string // JetStream's folder
	Keys         Keys
	TLS          *TLS     // nil for the embedded server, which is given its own in code
	Cluster      *Cluster // nil for the embedded server and for a leaf
	Leaves       *Leaves  // nil unless the cluster has leaf servers
}

// Keys are the public keys of the aggregators' users, and of the auth callout's issuer.
type Keys struct{ Store, Gate, System, Issuer string }

// Cluster is a server's place in a cluster.
type Cluster struct {
	Listen, Advertise string
	Routes            []string // the other servers, as host:port
}

// TLS is a server's files.
type TLS struct{ CertFile, KeyFile, CAFile string }

// Leaves is the link between a cluster and the leaf servers that hold nodes'
// connections for it. One of Listen and Hubs is set.
type Leaves struct {
	Listen   string   // on a server of the cluster
	Hubs     []string // on a leaf: where the cluster's servers listen, as host:port
	Password string
}

// Accounts are those that a leaf shares with its cluster.
func (Leaves) Accounts() []string { return []string{StoreAccount, NodeAccount, "SYS"} }

// IsLeaf reports whether the server is a leaf, which stores nothing.
func (s Server) IsLeaf() bool { return s.Leaves != nil && s.Cluster == nil }

// MaxMessage is the largest message that a node may send.
func (Server) MaxMessage() int { return wire.MaxMessage }

// Config returns the server's configuration file.
func (s Server) Config() (string, error) {
	escape := strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`)
	quote := func(text string) string { return `"` + escape.Replace(text) + `"` }
	conf, err := template.New("server.conf").Funcs(template.FuncMap{"quote": quote}).Parse(serverConf)
	if err != nil {
		return "", err
	}
	var text strings.Builder
	err = conf.Execute(&text, s)
	return text.String(), err
}
