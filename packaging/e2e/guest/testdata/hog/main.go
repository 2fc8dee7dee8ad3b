// Command hog takes memory at once, then leaks more. It is for the test guest alone.
package main

import (
	"flag"
	"log"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

func main() {
	hold := flag.Int("hold", 1, "MiB to take at the start")
	leak := flag.Int("leak", 0, "KiB to leak each second")
	flag.Parse()
	// With its own code evicted, it would crawl in a thrashing guest and never reach the OOM killer.
	if err := syscall.Mlockall(syscall.MCL_CURRENT | unix.MCL_ONFAULT); err != nil {
		log.Fatal(err)
	}
	take(*hold << 20)
	const steps = 4 // a second
	for range time.Tick(time.Second / steps) {
		if *leak > 0 {
			take(*leak << 10 / steps)
		}
	}
}

func take(size int) {
	if _, err := syscall.Mmap(-1, 0, size, syscall.PROT_READ|syscall.PROT_WRITE, syscall.MAP_PRIVATE|syscall.MAP_ANON|syscall.MAP_POPULATE); err != nil {
		log.Fatal(err)
	}
}
