package uplink

import "net/netip"

// LocalAddr is the address from which this host reaches NATS, if it does now.
func (u *Uplink) LocalAddr() (netip.Addr, bool) {
	_, conn, _ := u.current()
	if conn == nil {
		return netip.Addr{}, false
	}
	addr, err := netip.ParseAddrPort(conn.LocalAddr())
	return addr.Addr().Unmap(), err == nil
}
