package main

import (
	"testing"

	"github.com/nodecast/nodecast/common/cli/clitest"
)

func TestEveryCommandHasAnExampleThatParses(t *testing.T) { clitest.CheckExamples(t, newRoot) }
