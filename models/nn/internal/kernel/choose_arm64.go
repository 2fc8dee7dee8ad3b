package kernel

// Every arm64 processor has NEON, so there is nothing to detect.

//go:noescape
func mulPanelNEON(c, a, b *float32, rows, depth, cRow, aRow, aCol, bRow int, add bool)

//go:noescape
func applyNEON(curve, values *float32, n int)

func mulPanel(c, a, b []float32, rows, depth, cRow, aRow, aCol, bRow int, add bool) {
	mulPanelNEON(&c[0], &a[0], &b[0], rows, depth, cRow, aRow, aCol, bRow, add)
}

func apply(c *curve, values []float32) { applyNEON(&c.low[0], &values[0], len(values)) }
