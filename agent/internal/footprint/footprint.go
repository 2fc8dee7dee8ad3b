// Package footprint keeps the agent's process small, and able to run while the host is out of memory.
package footprint

import (
	"bytes"
	"cmp"
	"fmt"
	"os"
	"runtime"
	"runtime/debug"

	"golang.org/x/sys/unix"
)

const (
	// gcPercent trades a collection every few minutes for 3 MiB less heap than Go's default.
	gcPercent = 25
	// mlockOnFault is mlock2's MLOCK_ONFAULT: lock each page when it is first used.
	mlockOnFault = 1
	// pieceSize is the size of the program's mappings. Each costs the kernel about 300 bytes.
	pieceSize = 16 << 10
)

// Tune sets the Go runtime up for a small, mostly idle service, unless the environment does.
func Tune() {
	if os.Getenv("GOMAXPROCS") == "" {
		runtime.GOMAXPROCS(1)
	}
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(gcPercent)
	}
}

// Settle gives back what only start-up needed: garbage, and the pages of the
// program that libraries' initialisers touched. Pages used from then on are
// locked, since a host that is out of memory evicts code, and would leave the
// agent waiting for the disk just when it is needed.
func Settle() error {
	debug.FreeOSMemory()
	program, err := os.Executable()
	if err != nil {
		return err
	}
	smaps, err := os.ReadFile("/proc/self/smaps")
	if err != nil {
		return err
	}
	var failure error
	for _, m := range pristine(smaps, program) {
		failure = cmp.Or(failure, m.release(), m.lock())
	}
	return failure
}

type span struct{ start, end uintptr }

// release unmaps the pages, which the next use maps again. A fault maps 64 KiB
// or more around the page it needs, but never past the end of a mapping, so the
// span is cut into small mappings by giving every other piece a harmless flag.
// Otherwise most of what is locked would never be used.
func (m span) release() error {
	piece := max(pieceSize, uintptr(os.Getpagesize()))
	for at := m.start; at < m.end; at += 2 * piece {
		if _, _, errno := unix.Syscall(unix.SYS_MADVISE, at, min(piece, m.end-at), unix.MADV_DONTDUMP); errno != 0 {
			return fmt.Errorf("dividing the program's mapping: %w", errno)
		}
	}
	if _, _, errno := unix.Syscall(unix.SYS_MADVISE, m.start, m.end-m.start, unix.MADV_DONTNEED); errno != 0 {
		return fmt.Errorf("releasing the program's pages: %w", errno)
	}
	return nil
}

func (m span) lock() error {
	if _, _, errno := unix.Syscall(unix.SYS_MLOCK2, m.start, m.end-m.start, mlockOnFault); errno != 0 {
		return fmt.Errorf("locking the program in memory needs CAP_IPC_LOCK or LimitMEMLOCK=infinity: %w", errno)
	}
	return nil
}

// pristine finds the mappings that hold the program's code and constants, just
// as they are in its file. A read-only mapping with pages of its own was
// written by the dynamic loader, and releasing it would lose what was written.
func pristine(smaps []byte, program string) []span {
	var all []span
	var current span
	for line := range bytes.Lines(smaps) {
		words := bytes.Fields(line)
		switch {
		case len(words) < 2:
		case !bytes.HasSuffix(words[0], []byte(":")): // a mapping's heading
			current = span{}
			if bytes.HasSuffix(line, []byte(" "+program+"\n")) && bytes.HasPrefix(words[1], []byte("r-")) {
				if _, err := fmt.Sscanf(string(words[0]), "%x-%x", &current.start, &current.end); err != nil {
					current = span{}
				}
			}
		case string(words[0]) == "Anonymous:" && string(words[1]) != "0":
			current = span{}
		case string(words[0]) == "Swap:" && string(words[1]) == "0" && current.end > 0: // follows Anonymous
			all = append(all, current)
		}
	}
	return all
}
