package probe

import (
	"bytes"
	"context"
	"fmt"
	"io/fs"

	"github.com/nodecast/nodecast/common/signal"
)

type network struct {
	roots Roots
	files *reader
	real  hardware
	rates deviceRates
}

func (n *network) read(_ context.Context, s *Sample) error {
	path, class := n.roots.Proc+"/net/dev", n.roots.Sys+"/class/net"
	data, err := n.files.read(path)
	if err != nil {
		return err
	}
	for line := range bytes.Lines(data) {
		name, rest, ok := bytes.Cut(bytes.TrimSpace(line), []byte(":"))
		var t totals // bytes and errors: in, then out
		if ok && n.real.has(class, name) && columns(rest, t[:], 0, 2, 8, 10) {
			n.rates.add(string(name), t)
		}
	}
	if len(n.rates.next) == 0 {
		return fmt.Errorf("a network card in %s: %w", path, fs.ErrNotExist)
	}
	if rate, ok := n.rates.sum(s.Uptime); ok {
		s.Signals.Set(signal.NetIn, rate[0])
		s.Signals.Set(signal.NetOut, rate[2])
		s.Signals.Set(signal.NetErrors, rate[1]+rate[3])
	}
	return nil
}

type tcp struct {
	roots       Roots
	files       reader
	retransmits counter
}

func (t *tcp) read(_ context.Context, s *Sample) error {
	const retransSegs = 11 // its place in RFC 1213's order, which the kernel keeps
	path := t.roots.Proc + "/net/snmp"
	data, err := t.files.read(path)
	if err != nil {
		return err
	}
	_, values, _ := bytes.Cut(data, []byte("\nTcp: ")) // the first such line has the names
	total, ok := number(field(after(values, "Tcp: "), retransSegs))
	if !ok {
		return malformed(path)
	}
	t.retransmits.set(s, signal.TCPRetransmits, total)
	return nil
}
