// Package scale measures the built aggregator under the load of a large
// simulated fleet, through real NATS with TLS. It has only benchmarks:
//
//	go test -tags e2e -run '^$' -bench Fleet -timeout 60m ./aggregator/internal/scale -nodes 500000
package scale
