package footprint

import (
	"slices"
	"testing"
)

func TestOnlyUnwrittenPagesOfTheProgramAreReleased(t *testing.T) {
	const smaps = `00400000-00500000 r-xp 00000000 fe:00 7    /opt/my agent
Anonymous:             0 kB
Swap:                  0 kB
00500000-00600000 r--p 00100000 fe:00 7    /opt/my agent
Anonymous:             8 kB
Swap:                  0 kB
00600000-00700000 r--p 00200000 fe:00 7    /opt/my agent
Anonymous:             0 kB
Swap:                  8 kB
00700000-00800000 rw-p 00300000 fe:00 7    /opt/my agent
Anonymous:             0 kB
Swap:                  0 kB
7f000000-7f100000 r-xp 00000000 fe:00 9    /lib/libc.so.6
Anonymous:             0 kB
Swap:                  0 kB
`
	if got := pristine([]byte(smaps), "/opt/my agent"); !slices.Equal(got, []span{{0x400000, 0x500000}}) {
		t.Errorf("got %x", got)
	}
}
