package serve

import (
	"context"

	"github.com/rs/zerolog"

	"github.com/nodecast/nodecast/aggregator/internal/api"
	"github.com/nodecast/nodecast/aggregator/internal/broker"
	"github.com/nodecast/nodecast/aggregator/internal/kube"
	"github.com/nodecast/nodecast/aggregator/internal/live"
	"github.com/nodecast/nodecast/aggregator/internal/metrics"
	"github.com/nodecast/nodecast/aggregator/internal/migration"
	"github.com/nodecast/nodecast/aggregator/internal/permit"
	"github.com/nodecast/nodecast/aggregator/internal/placement"
	"github.com/nodecast/nodecast/aggregator/internal/pool"
)

// Parts are the services of an aggregator.
type Parts struct {
	broker     *broker.Broker
	live       *live.Service
	permits    *permit.Service
	migrations *migration.Keeper
}

func assemble(ctx context.Context, b *broker.Broker, cfg Config, log zerolog.Logger) (p Parts, err error) {
	p.broker, p.live = b, live.New(b, cfg.Config, log)
	if p.permits, err = permit.New(ctx, b, cfg.Permits, p.live.Snapshot, log); err != nil {
		return p, err
	}
	p.live.OnEvent = p.permits.Observe
	p.migrations = migration.New(b.Store, p.live.Snapshot, cfg.Migration, log)
	p.migrations.OnEmptied = p.live.Drained
	return p, nil
}

// Routes registers the whole API. With zero Parts it can be described, though not called.
func (p Parts) Routes(s *api.Server) {
	api.Live(s, p.live)
	api.History(s, p.live)
	names := new(placement.Names)
	extender := kube.NewExtender(p.live.Snapshot, names)
	api.Placement(s, p.live.Snapshot, names)
	api.Advice(s, p.live.Snapshot, names, p.migrations)
	api.Kubernetes(s, extender)
	api.Migrations(s, p.migrations)
	api.Permits(s, p.permits)
	api.Dashboard(s, p.live, p.permits)
	s.Handle("GET /metrics", metrics.Handler(metrics.Sources{
		Snapshot: p.live.Snapshot, Vitals: p.live.Vitals, Models: p.live.Models,
		Gate: p.broker.Stats, Permits: p.permits.Status, Migrations: p.migrations.Status,
	}, extender.Collectors()...))
}

// loops are what must run. Each returns when its context ends.
func (p Parts) loops() []func(context.Context) error {
	return []func(context.Context) error{p.live.Run, p.permits.Run, p.servePools, p.asLeader(p.migrations.Run)}
}

func (p Parts) servePools(ctx context.Context) error { return pool.Run(ctx, p.broker) }

// asLeader runs work for each of this aggregator's terms.
func (p Parts) asLeader(work func(context.Context)) func(context.Context) error {
	return func(ctx context.Context) error {
		p.broker.Lead(ctx, func(term *broker.Term) { work(term.Context()) })
		return nil
	}
}

// reload applies a valid configuration.
func (p Parts) reload(cfg Config) {
	p.live.Reload(cfg.Config)
	p.permits.Reload(cfg.Permits)
	p.migrations.Reload(cfg.Migration)
}
