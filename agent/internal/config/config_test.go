package config

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/pelletier/go-toml/v2"
)

func load(t *testing.T, text string) (Config, error) {
	path := filepath.Join(t.TempDir(), "agent.toml")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return Load(path)
}

func TestTheExampleShowsEveryDefault(t *testing.T) {
	example, err := os.ReadFile("agent.toml")
	if err != nil {
		t.Fatal(err)
	}
	uncommented := regexp.MustCompile(`(?m)^#([a-z\[])`).ReplaceAllString(string(example), "$1")
	for _, text := range []string{string(example), uncommented} {
		got, err := load(t, text)
		// Printed, an empty list equals a nil one.
		if err != nil || fmt.Sprintf("%+v", got) != fmt.Sprintf("%+v", Default()) {
			t.Errorf("got  %+v, %v\nwant %+v", got, err, Default())
		}
	}
	all, err := toml.Marshal(Default())
	if err != nil {
		t.Fatal(err)
	}
	for _, key := range regexp.MustCompile(`(?m)^\w+ = `).FindAllString(string(all), -1) {
		if !strings.Contains(string(example), key) {
			t.Errorf("the example lacks %s", key)
		}
	}
}

func TestMistakesAreNamed(t *testing.T) {
	for text, want := range map[string]string{
		"\nsample_intervall = \"1s\"":         `line 2: unknown key "sample_intervall"; did you mean "sample_interval"?`,
		"textfile = \"/x\"":                   `did you mean "signals.textfile"?`,
		"sample_interval = 15":                `"15m"`,
		"sample_interval = \"0s\"":            "sample_interval is 0s",
		"sample_interval = \"2m\"":            "report_interval is 1m0s",
		"[labels]\n\"Rack Name\" = \"a\"":     `"Rack Name" cannot be a label`,
		"[labels]\nrack = 12":                 "line 2",
		"[signals]\nmounts = [\"data\"]":      "absolute",
		"[signals]\nignore_mounts = [\"/[\"]": "pattern",
		"[metrics]\nlisten = \"7473\"":        "127.0.0.1:7473",
	} {
		if _, err := load(t, text); err == nil || !strings.Contains(err.Error(), want) || !strings.Contains(err.Error(), "agent.toml") {
			t.Errorf("%q: got %v, want %q", text, err, want)
		}
	}
	if _, err := Load(filepath.Join(t.TempDir(), "absent.toml")); err == nil {
		t.Error("a file that was named may be absent")
	}
}
