package rejuvenate

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/rs/zerolog"

	"github.com/nodecast/nodecast/agent/internal/finding"
	"github.com/nodecast/nodecast/agent/internal/policy"
	"github.com/nodecast/nodecast/agent/internal/uplink"
	"github.com/nodecast/nodecast/common/config"
	"github.com/nodecast/nodecast/common/hint"
	"github.com/nodecast/nodecast/common/wire"
)

const (
	hooks = "before = ['/drain']\nafter = ['/undrain']\n"
	web   = hooks + "units = ['web']\n"
	all   = web + "command = ['/mend']\nreboot = true\n"
	tick  = 15 * time.Second
)

// world is a leaking host and its aggregator, in a synctest bubble's time. All
// that it knows follows from its list of happenings, so it can be carried past a kill.
type world struct {
	t      *testing.T
	state  string
	config string
	runner *Runner
	stop   func()

	joined bool
	// at runs just before and just after each thing happens.
	at func()

	mu       sync.Mutex
	happened []string
	reply    wire.PermitReply
	cures    []string // the happenings that free the memory
	// effects run as each thing happens, and their error is that thing's.
	effects map[string]func() error
}

func newWorld(t *testing.T, config string) *world {
	return &world{
		t: t, state: t.TempDir(), config: config, effects: map[string]func() error{}, at: func() {},
		reply: wire.PermitReply{Granted: true, Lease: 900_000, Retry: 5000}, cures: []string{"restart web.service", "/mend", "reboot"},
	}
}

func inWorld(t *testing.T, config string, test func(*testing.T, *world)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		w := newWorld(t, config)
		defer w.halt()
		test(t, w)
	})
}

func (w *world) happen(what string) error {
	w.at()
	w.mu.Lock()
	w.happened = append(w.happened, what)
	w.mu.Unlock()
	defer w.at()
	return w.on(what)
}

func (w *world) on(what string) error {
	w.mu.Lock()
	effect := w.effects[what]
	w.mu.Unlock()
	if effect == nil {
		return nil
	}
	return effect()
}

func (w *world) cure(by ...string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.cures = by
}

func (w *world) count(prefix string) (n int) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, what := range w.happened {
		if strings.HasPrefix(what, prefix) {
			n++
		}
	}
	return n
}

// expect compares all that happened, apart from renewals and polls.
func (w *world) expect(want ...string) {
	w.t.Helper()
	w.mu.Lock()
	defer w.mu.Unlock()
	got := slices.DeleteFunc(slices.Clone(w.happened), func(s string) bool { return s == "keep" || s == "poll" })
	if got = slices.Compact(got); !slices.Equal(got, want) {
		w.t.Errorf("got  %q\nwant %q\nstatus: %s", got, want, w.runner.Status())
	}
}

func (w *world) expectStatus(want string) {
	w.t.Helper()
	if got := w.runner.Status(); !strings.Contains(got, want) {
		w.t.Errorf("the status is %q, want %q", got, want)
	}
}

func (w *world) answer(reply wire.PermitReply) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.reply = reply
}

func (w *world) look(context.Context) (finding.Look, error) {
	now := time.Now()
	f := finding.Finding{
		Resource: finding.Resource{Kind: finding.Memory}, State: hint.Critical, Exhaustion: now.Add(time.Hour), Onset: now,
		Left: 1e9, Capacity: 16e9, Loss: 10e9, Culprit: finding.Culprit{Kind: finding.Unit, Name: "web.service", Share: 1},
	}
	w.mu.Lock()
	cures := w.cures
	w.mu.Unlock()
	if slices.ContainsFunc(cures, func(cure string) bool { return w.count(cure) > 0 }) {
		f.State, f.Left = hint.OK, 11e9
	}
	boot := "first" + strings.Repeat("+", w.count("booted"))
	return finding.Look{Time: now, Boot: boot, Uptime: now.Sub(time.Date(1999, 12, 1, 0, 0, 0, 0, time.UTC)), Findings: []finding.Finding{f}}, nil
}

func (w *world) start() {
	c := policy.DefaultConfig()
	if err := config.Parse("test", []byte(w.config), &c); err != nil {
		w.t.Fatal(err)
	}
	w.runner = New(c, Deps{
		State: w.state, Look: w.look, Uplink: w, Log: zerolog.Nop(),
		Emit: func(e wire.Event) error { return w.happen("event " + string(e.Action.Outcome)) },
	})
	w.runner.host = w
	ctx, cancel := context.WithCancel(w.t.Context())
	var running sync.WaitGroup
	running.Go(func() { w.runner.Run(ctx) })
	w.stop = func() { cancel(); running.Wait() }
}

func (w *world) halt() {
	if w.stop != nil {
		w.stop()
		w.stop = nil
	}
}

// pass runs the agent's loop for a span, starting the agent if it is not running.
func (w *world) pass(span time.Duration) {
	if w.stop == nil {
		w.start()
	}
	for ; span > 0; span -= tick {
		look, _ := w.look(w.t.Context())
		w.runner.Observe(look)
		time.Sleep(tick)
	}
	synctest.Wait()
}

// boot completes a reboot that was asked for.
func (w *world) boot() {
	if w.count("reboot") > w.count("booted") {
		w.halt()
		must(w.t, w.happen("booted"))
	}
}

func (w *world) Running(context.Context, string) error        { return w.on("running?") }
func (w *world) Inhibited(context.Context) error              { return w.on("inhibited?") }
func (w *world) Restart(_ context.Context, unit string) error { return w.happen("restart " + unit) }
func (w *world) Reboot(context.Context) error                 { return w.happen("reboot") }
func (w *world) Status() uplink.Status {
	return uplink.Status{Joined: w.joined, Connected: w.joined && w.on("contact?") == nil, Node: "n1"}
}

var errHang = errors.New("never ends")

func (w *world) Run(ctx context.Context, argv, _ []string) error {
	err := w.happen(argv[0])
	if errors.Is(err, errHang) {
		<-ctx.Done()
		return context.Cause(ctx)
	}
	return err
}

func (w *world) Ask(_ context.Context, _ wire.Verb, request, reply any) error {
	r := request.(*wire.PermitRequest)
	if err := errors.Join(r.Validate(), w.on("contact?")); err != nil {
		return err
	}
	w.mu.Lock()
	*reply.(*wire.PermitReply) = w.reply
	w.mu.Unlock()
	what := strings.TrimSpace(string(r.Op) + " " + string(r.Outcome))
	if r.Down {
		what += " down"
	}
	return w.happen(what)
}

// when makes one thing fail, or have a side effect.
func (w *world) when(thing string, effect func() error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.effects[thing] = effect
}

func fails(err error) func() error { return func() error { return err } }

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
