package tree

import "golang.org/x/sys/cpu"

//go:generate go run -C _gen . -out ../avx2_amd64.s -stubs ../avx2_amd64.go -pkg tree

// avx2 says whether the assembly kernels can run. Tests clear it to run their portable twins.
var avx2 = cpu.X86.HasAVX2 && cpu.X86.HasFMA
