//go:build !amd64 && !arm64

package kernel

func mulPanel(c, a, b []float32, rows, depth, cRow, aRow, aCol, bRow int, add bool) {
	mulPanelGo(c, a, b, rows, depth, cRow, aRow, aCol, bRow, add)
}

func apply(c *curve, values []float32) { applyGo(c, values) }
