//go:build !amd64

package tree

// Only the portable twins run here; the kernels are never called.
var avx2 = false

func addAllAVX2(*int64, *uint8, *uint32, *int64, int)         {}
func skipAVX2(*int64, int, *uint64) int                       { return 0 }
func meetAVX2(*float32, int, int, *float32, *[3][8]float32)   {}
func scoreAVX2(*float32, *uint32, *uint32, int, *[64]float32) {}
func mergeAVX2(_, _, _, _, _ *uint64, _ int)                  {}
