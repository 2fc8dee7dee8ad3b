package replay

import (
	"fmt"
	"io"
	"slices"

	"github.com/nodecast/nodecast/common/signal"
	"github.com/nodecast/nodecast/common/table"
	"github.com/nodecast/nodecast/models/forecast"
)

// WritePaper writes the scores of the paper's evaluation.
func WritePaper(out io.Writer, format table.Format, e forecast.Evaluation) error {
	w := table.NewWriter(out, format, "model", "hidden", "resource", "rmse", "r", "p", "last_value_rmse", "last_value_r", "last_value_p")
	for _, s := range e.Scores {
		w.Row(table.Text([]string{"workload", "one step", "two steps"}[s.StepsAhead]), table.Int(s.Hidden), table.Text(s.Resource.String()),
			table.Number(s.Network.RMSE), table.Number(s.Network.R), table.Number(s.Network.P),
			table.Number(s.LastValue.RMSE), table.Number(s.LastValue.R), table.Number(s.LastValue.P))
	}
	return w.Close()
}

// DescribePaper says how the evaluation was made, and what it shows of aging.
func DescribePaper(e forecast.Evaluation) []string {
	lines := []string{fmt.Sprintf("Trained on %d observations and tested on the next %d, %s apart. RMSE is a share of the resource's range.",
		e.Train, e.Test, forecast.Span(e.Step))}
	if !slices.ContainsFunc(e.Scores, func(s forecast.Score) bool { return s.Resource == signal.SwapUsed }) {
		lines = append(lines, "Swap is left out: it is missing or never moves.")
	}
	const slight = 0.002 // of RAM
	switch {
	case e.Scores[0].StepsAhead > 0:
		return append(lines, "The workload model is left out: the trace has no workload columns.")
	case e.Lost < slight:
		return append(lines, "No aging: memory was not lost between training and the end of the test.")
	}
	verdict := [...]string{
		forecast.SheddingUnknown: "The model is too far off to say whether shedding load would help.",
		forecast.SheddingHelps:   "Workload accounts for most of it, so shedding load would help.",
		forecast.SheddingFutile:  "The host is aging, and past the point where shedding load would help.",
	}[e.Shedding]
	return append(lines, fmt.Sprintf("Between training and the end of the test %.1f%% of RAM was lost, and the workload model's error grew by %.1f%%. %s",
		100*e.Lost, 100*e.ErrorGrowth, verdict))
}
