package kernel

// A curve is an S-shaped function in the form
//
//	offset + x·(s³ + p2·s² + p1·s + p0) / (q3·s³ + q2·s² + q1·s + q0),  s = x²,
//
// with x first clamped to [low, high]. Each constant is repeated to fill a
// vector. The assembly relies on the order of the fields.
type curve struct {
	low, high, p2, p1, p0, q3, q2, q1, q0, offset [8]float32
}

// curves holds tanh and the logistic function, 1/2 + tanh(x/2)/2.
var curves = [2]curve{scaledTanh(1, 1, 0), scaledTanh(2, 0.5, 0.5)}

var tanh, sigmoid = &curves[0], &curves[1]

// scaledTanh returns offset + height·tanh(x/width). The coefficients are a
// minimax fit on [0, 7], within 2e-6 of tanh on the whole line.
func scaledTanh(width, height, offset float64) curve {
	all := func(v float64) [8]float32 { f := float32(v); return [8]float32{f, f, f, f, f, f, f, f} }
	w, q := width*width, width/height
	return curve{
		low: all(-7 * width), high: all(7 * width),
		p2: all(579.390915 * w), p1: all(31303.6586 * w * w), p0: all(254455.364 * w * w * w),
		q3: all(36.2216983 * q), q2: all(5361.93537 * q * w), q1: all(116118.7 * q * w * w), q0: all(254456.462 * q * w * w * w),
		offset: all(offset),
	}
}

// Tanh replaces each value with its hyperbolic tangent. NaN stays NaN.
// The length must be a multiple of Lanes.
func Tanh(values []float32) {
	mustFill(values)
	apply(tanh, values)
}

func mustFill(values []float32) {
	if len(values) == 0 || len(values)%Lanes != 0 {
		panic("kernel: length is not a multiple of Lanes")
	}
}

func applyGo(c *curve, values []float32) {
	for i, x := range values {
		x = min(max(x, c.low[0]), c.high[0])
		s := x * x
		p := ((s+c.p2[0])*s+c.p1[0])*s + c.p0[0]
		q := ((c.q3[0]*s+c.q2[0])*s+c.q1[0])*s + c.q0[0]
		values[i] = x*p/q + c.offset[0]
	}
}
