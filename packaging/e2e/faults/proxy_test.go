//go:build e2e

package faults

import (
	"io"
	"net"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nodecast/nodecast/packaging/e2e/harness"
)

// cable is one process's link to the network. While it is cut nothing passes,
// and nobody is told, as when a switch drops packets.
type cable struct{ cut atomic.Bool }

// throughCables holds back each write while either cable is cut.
type throughCables struct {
	io.Writer
	t    testing.TB
	a, b *cable
}

func (w throughCables) Write(data []byte) (int, error) {
	for (w.a.cut.Load() || w.b.cut.Load()) && w.t.Context().Err() == nil {
		time.Sleep(20 * time.Millisecond)
	}
	return w.Writer.Write(data)
}

// listen accepts connections on a new loopback address until the test ends.
func listen(t testing.TB, handle func(net.Conn)) string {
	ln, err := net.Listen("tcp", "127.0.0.1:0")
	harness.Must(t, err)
	t.Cleanup(func() { harness.Must(t, ln.Close()) })
	go func() {
		for conn, err := ln.Accept(); err == nil; conn, err = ln.Accept() {
			go func() {
				handle(conn)
				_ = conn.Close() // the other end may have gone
			}()
		}
	}()
	return ln.Addr().String()
}

// proxy returns the address at which the owner of one cable reaches a target behind another.
func proxy(t testing.TB, from, to *cable, target string) string {
	return listen(t, func(near net.Conn) {
		far, err := net.Dial("tcp", target)
		if err != nil {
			return
		}
		ended := make(chan struct{}, 2)
		pump := func(dst, src net.Conn) {
			w := throughCables{dst, t, from, to}
			_, _ = io.Copy(w, struct{ io.Reader }{src}) // either end may be killed
			_, _ = w.Write(nil)                         // news of that waits for the cables too
			ended <- struct{}{}
		}
		go pump(far, near)
		go pump(near, far)
		<-ended
		_ = far.Close() // it may have gone
	})
}
