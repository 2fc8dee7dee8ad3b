package main

import (
	"os"
	"os/signal"
	"runtime"
	"runtime/debug"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/nodecast/nodecast/aggregator/internal/serve"
	"github.com/nodecast/nodecast/common/cli"
)

func serveCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "serve",
		Short: "Run the aggregator",
		Long: `Take the nodes' reports, rank the fleet, learn from its failures and serve the API.

It runs its own NATS server unless --nats names a cluster, and listens on loopback
unless told otherwise. Flags override the configuration file, which SIGHUP reloads.`,
		Example: "  nodecast serve --state ./state\n  nodecast serve --nats-listen :7471 --advertise nodecast.example.com",
		Args:    cobra.NoArgs,
	}
	var state string
	stateFolderFlag(cmd, &state)
	f, flags := cmd.Flags(), serve.DefaultConfig()
	file := f.String("config", "", "configuration `file` (default "+serve.DefaultConfigFile+", if it exists)")
	check := f.Bool("check", false, "only check the configuration")
	f.StringVar(&flags.HTTP.Listen, "listen", flags.HTTP.Listen, "`address` of the API and the dashboard; off loopback it uses TLS and tokens")
	f.StringVar(&flags.NATS.Listen, "nats-listen", flags.NATS.Listen, "`address` of the embedded NATS server, which the agents connect to")
	f.StringSliceVar(&flags.NATS.Advertise, "advertise", nil, "`address` that join tokens give for NATS (repeatable)")
	f.StringVar(&flags.NATS.URL, "nats", "", "`URLs` of a NATS cluster to use in place of the embedded server, with commas between")
	f.StringVar(&flags.NATS.SecretsFile, "nats-secrets", "", "`file` with the fleet's secrets, for an aggregator that joins a cluster")
	load := func() (serve.Config, error) {
		cfg, err := serve.LoadConfig(*file)
		override(f.Changed("listen"), &cfg.HTTP.Listen, flags.HTTP.Listen)
		override(f.Changed("nats-listen"), &cfg.NATS.Listen, flags.NATS.Listen)
		override(f.Changed("advertise"), &cfg.NATS.Advertise, flags.NATS.Advertise)
		override(f.Changed("nats"), &cfg.NATS.URL, flags.NATS.URL)
		override(f.Changed("nats-secrets"), &cfg.NATS.SecretsFile, flags.NATS.SecretsFile)
		if err != nil {
			return cfg, err
		}
		return cfg, cfg.Validate()
	}
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if *check {
			_, err := load()
			if err == nil {
				cli.Say(cmd, "The configuration is valid.")
			}
			return err
		}
		reload := make(chan os.Signal, 1)
		signal.Notify(reload, syscall.SIGHUP)
		defer signal.Stop(reload)
		tuneRuntime()
		return serve.Run(cmd.Context(), serve.Options{State: state, Config: load, Reload: reload, Log: cli.Logger(cmd.ErrOrStderr())})
	}
	return cmd
}

func override[T any](given bool, setting *T, flag T) {
	if given {
		*setting = flag
	}
}

// tuneRuntime leaves alone what the environment sets.
func tuneRuntime() {
	// Most of the heap is numbers that live for good, which cost the collector little to pass over.
	const heapGrowth = 30
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(heapGrowth)
	}
	// Scoring and training keep a worker busy on every core. With threads to
	// spare, the kernel lets a request in at once; without, it waits its turn.
	const spareThreads = 4
	if os.Getenv("GOMAXPROCS") == "" && runtime.GOMAXPROCS(0) == runtime.NumCPU() {
		runtime.GOMAXPROCS(runtime.NumCPU() + spareThreads)
	}
}
