// Package web holds the dashboard: plain files that the browser runs as they
// are. They hold nothing of the fleet, which the page reads from the API.
package web

import (
	"embed"
	"net/http"
)

//go:embed index.html static
var files embed.FS

// Handler serves the page at / and its parts under /static/.
func Handler() http.Handler { return http.FileServerFS(files) }
