package serve

import (
	"context"
	"net"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/rs/zerolog"

	"github.com/nodecast/nodecast/aggregator/internal/client"
	"github.com/nodecast/nodecast/aggregator/internal/live"
	"github.com/nodecast/nodecast/common/bus"
	"github.com/nodecast/nodecast/common/config"
)

// leaves lists a configuration's keys with their values, an empty list being the same as none.
func leaves(v reflect.Value, key string, into map[string]any) map[string]any {
	switch {
	case v.Kind() == reflect.Struct && v.NumField() > 0 && (v.Type().Field(0).Tag.Get("toml") != "" || key == ""):
		for field, value := range v.Fields() {
			leaves(value, strings.TrimSuffix(key+"."+field.Tag.Get("toml"), "."), into)
		}
	case v.Kind() == reflect.Slice && v.Len() == 0:
		into[key] = nil
	default:
		into[key] = v.Interface()
	}
	return into
}

func TestTheExampleShowsEveryDefault(t *testing.T) {
	const path = "../../../packaging/config/nodecast.toml"
	example, err := os.ReadFile(path)
	check(t, err)
	asShipped, err := LoadConfig(path)
	check(t, err)
	uncommented := DefaultConfig()
	check(t, config.Parse(path, regexp.MustCompile(`(?m)^#(\w+ = )`).ReplaceAll(example, []byte("$1")), &uncommented))
	want := leaves(reflect.ValueOf(DefaultConfig()), "", map[string]any{})
	for _, cfg := range []Config{asShipped, uncommented} {
		for key, got := range leaves(reflect.ValueOf(cfg), "", map[string]any{}) {
			if !reflect.DeepEqual(got, want[key]) {
				t.Errorf("%s is %v, but its default is %v", key, got, want[key])
			}
		}
	}
	for key := range want {
		if name := key[strings.LastIndex(key, ".")+1:]; !strings.Contains(string(example), "#"+name+" = ") && !strings.Contains(string(example), "["+key[1:]) {
			t.Errorf("the example lacks %s", key)
		}
	}
}

func TestBadConfigurationNamesItsCause(t *testing.T) {
	for text, want := range map[string]string{
		"[ranking]\ncost_ration = 3":          `line 2: unknown key "ranking.cost_ration"; did you mean "ranking.cost_ratio"?`,
		"[ranking]\ntop_share = 5":            "ranking.top_share must be",
		"[storage]\ndisk_budget = \"plenty\"": `line 2: "plenty" is not a size`,
		"[http]\ncert_file = \"a.pem\"":       "go together",
	} {
		path := filepath.Join(t.TempDir(), "nodecast.toml")
		check(t, os.WriteFile(path, []byte(text), 0o600))
		if _, err := LoadConfig(path); err == nil || !strings.Contains(err.Error(), want) || !strings.Contains(err.Error(), path) {
			t.Errorf("%q gave %v", text, err)
		}
	}
}

// lines passes on what is logged.
type lines chan string

func (l lines) Write(p []byte) (int, error) {
	l <- string(p)
	return len(p), nil
}

func TestNotifiesSystemdAndReloads(t *testing.T) {
	dir := t.TempDir()
	systemd, err := net.ListenUnixgram("unixgram", &net.UnixAddr{Net: "unixgram"}) // bound to a name of the kernel's choice
	check(t, err)
	t.Setenv("NOTIFY_SOCKET", systemd.LocalAddr().String())
	check(t, systemd.SetReadDeadline(time.Now().Add(time.Minute)))
	notified := func(want string) {
		t.Helper()
		for buffer, n := make([]byte, 1024), 0; !strings.Contains(string(buffer[:n]), want); check(t, err) {
			n, err = systemd.Read(buffer)
		}
	}
	file, reload, logged, done := filepath.Join(dir, "nodecast.toml"), make(chan os.Signal), make(lines, 1000), make(chan error)
	configure := func(text string) {
		check(t, os.WriteFile(file, []byte("http.listen = '127.0.0.1:0'\nnats.listen = '127.0.0.1:0'\n"+text), 0o600))
	}
	configure("")
	ctx, stop := context.WithTimeout(t.Context(), time.Minute)
	defer stop()
	go func() {
		done <- Run(ctx, Options{State: dir, Config: func() (Config, error) { return LoadConfig(file) }, Reload: reload, Log: zerolog.New(logged)})
	}()
	notified("READY=1")

	for _, c := range [][2]string{{"ranking.top_share = 0.25", "reloaded"}, {"ranking.top_share = 2", "keeping the old configuration"}} {
		configure(c[0])
		for reload <- syscall.SIGHUP; !strings.Contains(<-logged, c[1]); {
		}
	}
	for server, page := (&client.Client{State: dir}), (live.Page{}); !strings.Contains(page.Model.Cut, "25%"); bus.Sleep(ctx, 10*time.Millisecond) {
		page, err = client.Get[live.Page](ctx, server, "/api/v1/ranking")
		check(t, err)
	}
	notified("WATCHDOG=1")
	stop()
	notified("STOPPING=1")
	check(t, <-done)
	check(t, systemd.Close())
}
