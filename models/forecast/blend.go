package forecast

import "math"

// Expert is one of the forecasts that are blended.
type Expert uint8

// The experts. Each forecasts the change in memory apart from the trend.
const (
	LastValue Expert = iota
	RecentMean
	UsualLevel
	Regression
	PaperNetwork
	DirectNetwork
	experts
)

func (e Expert) String() string {
	return [...]string{"last value", "recent mean", "usual level", "regression", "paper's network", "direct network"}[e]
}

const (
	sharpness  = 8           // a weight goes as error^-8: a tenth more squared error halves it
	recordRows = historyRows // over which errors are averaged
	fitRows    = 10 * day / step
	ridge      = 10 // as if so many independent rows had shown the clues to mean nothing
	freak      = 3  // standard errors
	// tinySquare keeps ratios finite on a host whose memory never moves.
	tinySquare = minScale * minScale / 100
)

// blend weighs the experts at one horizon by their recent errors.
type blend struct {
	Errors  [experts]float64 // mean squares
	Weights [experts]float64
	Count   float64
}

func (b *blend) learn(said *[experts]float32, outcome float32) {
	b.Count = min(b.Count+1, recordRows)
	least := math.Inf(1)
	for e, x := range said {
		miss := float64(x - outcome)
		b.Errors[e] += (miss*miss - b.Errors[e]) / b.Count
		least = min(least, b.Errors[e])
	}
	var sum float64
	for e, square := range b.Errors {
		b.Weights[e] = math.Pow((least+tinySquare)/(square+tinySquare), sharpness)
		sum += b.Weights[e]
	}
	for e := range b.Weights {
		b.Weights[e] /= sum
	}
}

// mix is the blended change: none, until an outcome has been seen.
func (b *blend) mix(said *[experts]float32) (change float64) {
	for e, x := range said {
		change += b.Weights[e] * float64(x)
	}
	return change
}

const terms = sharedClues + seasonClues

// regression is a ridge regression from the clues to the change at one horizon, which slowly forgets.
type regression struct {
	Moments      [terms][terms]float64
	Cross, Coefs [terms]float64
	Error, Count float64
}

func (c *clues) terms(horizon int) (x [terms]float32) {
	copy(x[copy(x[:], c.Shared[:]):], c.Ahead[horizon][:])
	return x
}

func (r *regression) predict(x *[terms]float32) (change float64) {
	for i, coef := range r.Coefs {
		change += coef * float64(x[i])
	}
	return change
}

// learn takes an outcome, which overlaps those of so many other rows.
func (r *regression) learn(x *[terms]float32, outcome float32, overlap float64) {
	r.Count = min(r.Count+1, fitRows)
	miss := float64(outcome) - r.predict(x)
	r.Error += (miss*miss - r.Error) / r.Count
	// A freak, such as the start of a leak, counts for less (Huber).
	weight := math.Sqrt(min(1, freak*freak*(r.Error+minScale*minScale)/(miss*miss)))
	var trace float64
	for i := range x {
		xi := weight * float64(x[i])
		for j := range x {
			r.Moments[i][j] += (xi*float64(x[j]) - r.Moments[i][j]) / r.Count
		}
		r.Cross[i] += (xi*float64(outcome) - r.Cross[i]) / r.Count
		trace += r.Moments[i][i]
	}
	// One Gauss-Seidel sweep a row keeps the coefficients at the slowly moving solution.
	penalty := ridge*math.Sqrt(overlap)*trace/float64(terms)/r.Count + tinySquare
	for i := range r.Coefs {
		rest := r.Cross[i]
		for j, coef := range r.Coefs {
			if j != i {
				rest -= r.Moments[i][j] * coef
			}
		}
		r.Coefs[i] = rest / (r.Moments[i][i] + penalty)
	}
}
