package config

import (
	"path/filepath"
	"strings"
	"testing"
	"time"
)

type sample struct {
	Name string `toml:"name"`
	Act  struct {
		CoolDown Duration `toml:"cool_down"`
		Reboot   bool     `toml:"reboot"`
	} `toml:"act"`
}

func TestParseKeepsDefaults(t *testing.T) {
	c := sample{Name: "default"}
	if err := Parse("a.toml", []byte("\ufeff[act]\r\ncool_down = \"90m\"\r\n"), &c); err != nil {
		t.Fatal(err)
	}
	if c.Name != "default" || c.Act.CoolDown.Duration != 90*time.Minute {
		t.Errorf("got %+v", c)
	}
}

func TestFaultsNameTheLineAndTheMend(t *testing.T) {
	for text, want := range map[string]string{
		"[act]\nrebot = true":        `a.toml: line 2: unknown key "act.rebot"; did you mean "act.reboot"?`,
		"reboot = true":              `line 1: unknown key "reboot"; did you mean "act.reboot"?`,
		"[acts]\nreboot = true":      `did you mean "act"?`,
		"[act]\ncool_down = \"1 d\"": `line 2: "1 d" is not a span`,
		"[act]\ncool_down = 60":      `"60" is not a span`,
		"\nname = ":                  "a.toml: line 2",
	} {
		if err := Parse("a.toml", []byte(text), new(sample)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %s", text, err, want)
		}
	}
}

func TestOnlyAnOptionalFileMayBeMissing(t *testing.T) {
	path := filepath.Join(t.TempDir(), "none.toml")
	if Load(path, true, new(sample)) != nil || Load(path, false, new(sample)) == nil {
		t.Error("want no error when optional, and one when not")
	}
}
