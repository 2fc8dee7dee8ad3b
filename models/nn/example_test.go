package nn_test

import (
	"context"
	"fmt"
	"log"

	"github.com/nodecast/nodecast/models/nn"
)

// A perceptron learns one plus exclusive or. The gradient of half the squared error is output - target.
func ExampleMLP() {
	net, err := nn.NewMLP([]int{2, 20, 20, 1}, 4, 1)
	if err != nil {
		log.Fatal(err)
	}
	inputs, targets := []float32{0, 0, 0, 1, 1, 0, 1, 1}, []float32{1, 2, 2, 1}
	gradient := make([]float32, len(targets))
	for range 500 {
		for i, output := range net.Forward(inputs) {
			gradient[i] = output - targets[i]
		}
		net.Backward(gradient)
		net.Step(nn.Adam{Rate: 0.01})
	}
	fmt.Printf("%.1f\n", net.Forward(inputs))
	// Output: [1.0 2.0 2.0 1.0]
}

// An LSTM learns that the nodes whose one signal climbs are those that fail.
func ExampleLSTM() {
	net, err := nn.NewLSTM(nn.Shape{Signals: 1, Steps: 6}, 1)
	if err != nil {
		log.Fatal(err)
	}
	slopes := []float32{0.3, -0.2, 0, 0.4}
	fill := func(node int, window []float32) {
		for step := range window {
			window[step] = slopes[node] * float32(step)
		}
	}
	trainer := net.NewTrainer(nn.TrainOptions{Adam: nn.Adam{Rate: 0.01, Clip: 1}})
	for range 20 {
		if _, err := trainer.Epoch(context.Background(), nn.Examples{Fill: fill, Failed: []bool{true, false, false, true}}); err != nil {
			log.Fatal(err)
		}
	}
	vectors, logits := net.NewScorer().Score(0, 2, fill)
	fmt.Println(len(vectors)/2, logits[0] > 0, logits[1] > 0)
	// Output: 128 true false
}
