package kernel

import "math"

// Adam holds the factors of one optimiser step:
//
//	g = Scale·gradient
//	mean += MeanRate·(g - mean)
//	square += SquareRate·(g² - square)
//	weight = Keep·weight - Rate·mean/(√square + Epsilon)
//
// The assembly relies on the order of the fields.
type Adam struct {
	Scale, MeanRate, SquareRate, Keep, Rate, Epsilon float32
}

// Apply takes the step and clears the gradient. The slices have one length, a multiple of Lanes.
func (a *Adam) Apply(weight, gradient, mean, square []float32) {
	mustFill(weight)
	n := len(weight)
	adam(a, weight, gradient[:n], mean[:n], square[:n])
}

// squareFlush is flush for the mean square, which needs the finer grain.
const squareFlush = 1e-25

func adamGo(a *Adam, weight, gradient, mean, square []float32) {
	for i, g := range gradient {
		g *= a.Scale
		mean[i] = mean[i] + a.MeanRate*(g-mean[i]) + flush - flush
		square[i] = square[i] + a.SquareRate*(g*g-square[i]) + squareFlush - squareFlush
		weight[i] = a.Keep*weight[i] - a.Rate*mean[i]/(float32(math.Sqrt(float64(square[i])))+a.Epsilon)
	}
	clear(gradient)
}
