export CGO_ENABLED = 0

VERSION ?= $(shell git describe --tags --always --dirty 2>/dev/null)
LDFLAGS = -s -w -X github.com/nodecast/nodecast/common/cli.version=$(VERSION)

.PHONY: build demo test lint e2e bench packages clean

build:
	go build -ldflags '$(LDFLAGS)' -o bin/ ./aggregator/cmd/nodecast ./agent/cmd/nodecast-agent

demo: build
	@exec bin/nodecast demo

test:
	go test ./...

lint:
	golangci-lint run
	go vet -tags e2e ./...

e2e:
	go test -tags e2e -count=1 -p 1 -timeout 60m ./packaging/e2e/... ./aggregator/internal/broker

bench: build
	go test -p 1 -run '^$$' -bench . -timeout 60m ./...

packages:
	VERSION=$(VERSION) packaging/build.sh

clean:
	rm -rf bin dist
