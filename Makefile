export CGO_ENABLED = 0

VERSION ?= $(shell git describe --tags --always --dirty 2>/dev/null)
LDFLAGS = -s -w -X github.com/nodecast/nodecast/common/cli.version=$(VERSION)

.PHONY: build demo test lint e2e bench packages clean

build:
	go build -ldflags '$(LDFLAGS)' -o bin/ ./aggregator/cmd/nodecast ./agent/cmd/nodecast-agent

demo: build
	@exec bin/nodecast demo

test:
	RAPID_SEED=1 go test ./...

lint:
	golangci-lint run
	go vet -tags e2e ./...

# These two need root, and what packaging/e2e/install.sh installs.
e2e bench: export PATH := $(PATH):$(CURDIR)/.tools/bin

e2e:
	go test -tags e2e -count=1 -p 1 -timeout 2h ./packaging/e2e/... ./aggregator/internal/broker ./agent/internal/probe

# BENCH narrows the run, as in: make bench BENCH=Footprint
BENCH ?= .
bench:
	go test -tags e2e -p 1 -run '^$$' -bench '$(BENCH)' -timeout 3h ./...

packages:
	VERSION=$(VERSION) packaging/build.sh

clean:
	rm -rf bin dist
