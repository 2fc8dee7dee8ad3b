package wire

import (
	"bytes"
	"errors"
	"math"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/fxamacker/cbor/v2"
	"pgregory.net/rapid"

	"github.com/nodecast/nodecast/common/hint"
	"github.com/nodecast/nodecast/common/signal"
)

// usualReport has every built-in signal and a forecast, as an agent's has each minute.
func usualReport() *Report {
	r := &Report{
		Epoch: math.MaxUint64, Seq: 100_000, Boot: "5f0c1b0e-52c1-4d0a-9d3b-7a55d2f0c9aa", Time: 1_800_000_000_000,
		Hint: Hint{State: hint.OK, Resource: "memory"}, Witness: &Witness{Pool: "rack-17", Reached: 15, Peers: 15},
	}
	for id := range signal.Count {
		r.Signals.Set(id, 1.1*float64(id))
	}
	for _, ahead := range []uint32{600, 1200, 3600, 21600, 86400} {
		r.Hint.Forecast = append(r.Hint.Forecast, Forecast{Ahead: ahead, Value: 5.1e9, Low: 4.1e9, High: 6.1e9})
	}
	return r
}

func fullReport() *Report {
	r := usualReport()
	r.Extra = []Reading{{Name: "smart_reallocated", Value: 3}}
	r.Profile = &Profile{Labels: []Label{{Name: "rack", Value: "r1"}}, Agent: "v1", Interval: 60}
	r.Events = []Event{{Kind: EventAction, Time: 5, Action: &Action{ID: "a", Remedy: RemedyReboot, Outcome: OutcomeStarted}}}
	r.Witness.Dead = []Sighting{{Node: "b", Since: 7}}
	return r
}

func encoded(t testing.TB, r *Report) []byte {
	t.Helper()
	data, err := EncodeReport(r)
	if err != nil {
		t.Fatal(err)
	}
	return data
}

func TestReportRoundTrip(t *testing.T) {
	var got Report
	for _, want := range []*Report{fullReport(), {Seq: 1}} { // the second must keep nothing of the first
		if err := DecodeReport(encoded(t, want), &got); err != nil || !reflect.DeepEqual(&got, want) {
			t.Fatalf("got %+v, %v; want %+v", got, err, want)
		}
	}
	if size := len(NewParcel(0).Add(encoded(t, usualReport()))); size > 512 {
		t.Errorf("a usual report takes %d bytes", size)
	}
}

func TestNewerFieldsAreIgnored(t *testing.T) {
	data, err := cbor.Marshal(map[int]any{0: ReportVersion, 2: 9, 99: map[string]int{"new": 1}})
	var r Report
	if err := errors.Join(err, DecodeReport(data, &r)); err != nil || r.Seq != 9 {
		t.Fatalf("got %+v, %v", r, err)
	}
}

func TestReportPastALimitIsRefusedOrTrimmed(t *testing.T) {
	nan := float32(math.NaN())
	for want, spoil := range map[string]func(*Report){
		"extra signals: item 1": func(r *Report) { r.Extra[0].Value = nan },
		"forecasts: item 2":     func(r *Report) { r.Hint.Forecast[1].High = float32(math.Inf(1)) },
		"257 extra signals":     func(r *Report) { r.Extra = slices.Repeat(r.Extra, MaxExtra+1) },
		"65 labels":             func(r *Report) { r.Profile.Labels = slices.Repeat(r.Profile.Labels, MaxLabels+1) },
		"33 events":             func(r *Report) { r.Events = slices.Repeat(r.Events, MaxEvents+1) },
		"129 sightings":         func(r *Report) { r.Witness.Dead = slices.Repeat(r.Witness.Dead, MaxSightings+1) },
		"labels: item 1":        func(r *Report) { r.Profile.Labels[0].Name = "" },
		"a label's value":       func(r *Report) { r.Profile.Labels[0].Value = "x" + strings.Repeat("ü", MaxValue) },
		"an action's reason":    func(r *Report) { r.Events[0].Action.Reason = strings.Repeat("x", MaxText+1) },
		"UTF-8":                 func(r *Report) { r.Events[0].Detail = "kernel says \xff" },
	} {
		r := fullReport()
		spoil(r)
		if err := DecodeReport(encoded(t, r), new(Report)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v; want a refusal with %q", err, want)
		}
		if r.Trim() == nil {
			t.Errorf("%s: Trim found nothing", want)
		}
		if err := DecodeReport(encoded(t, r), new(Report)); err != nil {
			t.Errorf("%s: after Trim: %v", want, err)
		}
	}
}

func TestMalformedReportIsRefused(t *testing.T) {
	whole := encoded(t, usualReport())
	for want, data := range map[string][]byte{
		"too large":          make([]byte, MaxReport+1),
		"unexpected EOF":     whole[:len(whole)-1],
		"nested":             bytes.Repeat([]byte{0x81}, 1000),
		"number of elements": {0xa1, 6, 0x9a, 0x7f, 0xff, 0xff, 0xff},
		"version 2":          {0xa2, 0, 2, 2, 1},
		"no sequence number": {0xa1, 0, 1},
		"is NaN":             {0xa3, 0, 1, 2, 1, 5, 0x4c, 1, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0xc0, 0x7f},
	} {
		if err := DecodeReport(data, new(Report)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v; want a refusal with %q", err, want)
		}
	}
}

func TestAnyTextIsOneToken(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		text := string(rapid.SliceOf(rapid.Byte()).Draw(t, "text"))
		token := Escape(text)
		if back, err := Unescape(token); back != text || err != nil || strings.ContainsAny(token, ".*>+ \t\r\n") {
			t.Fatalf("%q became %q and then %q, %v", text, token, back, err)
		}
	})
	for _, alias := range []string{"=61", "a=2e", "a=", "a=2", "a=ZZ", "*", "+KEY"} {
		if text, err := Unescape(alias); err == nil {
			t.Errorf("%q passed for %q", alias, text)
		}
	}
}

func TestCheckName(t *testing.T) {
	for name, good := range map[string]bool{
		"web-1.example.org": true, "<b>ü 1</b>": true, strings.Repeat("a", MaxName): true,
		"": false, " a": false, "a\n": false, "a\x1b[0m": false, "\xff": false, "a\u202eb": false, strings.Repeat("a", MaxName+1): false,
	} {
		if err := CheckName(name); (err == nil) != good {
			t.Errorf("%q: %v", name, err)
		}
	}
}

func TestOrigin(t *testing.T) {
	for reply, own := range map[string]bool{"nodecast.inbox.a.1": true, "nodecast.inbox.ab.1": false, "nodecast.inbox.a": false, "a.1": false, "": false} {
		if sender, ok := Origin(SenderOf("a").Asks(VerbRefresh), reply); sender != "a" || ok != own {
			t.Errorf("%q: got %q, %v", reply, sender, ok)
		}
	}
}

func TestTokenSurvivesCopying(t *testing.T) {
	want := &Token{Servers: []string{"a:1"}, Pin: []byte{1}, Secret: "id.secret", Expires: 5}
	text, err := want.Text()
	if err != nil {
		t.Fatal(err)
	}
	for _, copied := range []string{text, "\ufeff" + text + "\r\n", ` "` + text + `" `, text[:30] + "\n  " + text[30:]} {
		if got, err := ParseToken(copied); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%q gave %+v, %v", copied, got, err)
		}
	}
	for _, bad := range []string{text[1:], text[:len(text)-2], text[:30] + "-" + text[31:]} {
		if _, err := ParseToken(bad); err == nil || strings.Contains(err.Error(), bad[12:25]) {
			t.Errorf("%q gave %v", bad, err)
		}
	}
}

func FuzzDecodeReport(f *testing.F) {
	f.Add(encoded(f, fullReport()))
	f.Fuzz(func(t *testing.T, data []byte) {
		var first, second Report
		if DecodeReport(data, &first) != nil {
			return
		}
		again := encoded(t, &first)
		if err := DecodeReport(again, &second); err != nil || !bytes.Equal(encoded(t, &second), again) {
			t.Fatalf("%+v came back as %+v, %v", first, second, err)
		}
	})
}

func FuzzParcel(f *testing.F) {
	f.Add([]byte(NewParcel(5).Add([]byte("one")).Add(nil)))
	f.Fuzz(func(t *testing.T, data []byte) {
		if n, err := Parcel(data).Check(); err == nil && (n > MaxParcel || n != len(slices.Collect(Parcel(data).Reports()))) {
			t.Fatalf("counted %d reports", n)
		}
	})
}

func FuzzText(f *testing.F) {
	f.Add("a=2Eb")
	f.Add(tokenPrefix + "gkA")
	f.Fuzz(func(t *testing.T, text string) {
		if node, err := Sender(text).Node(); err == nil && SenderOf(node) != Sender(text) {
			t.Fatalf("%q passed for %q", text, node)
		}
		if token, err := ParseToken(text); err == nil && len(token.Servers) == 0 {
			t.Fatal("a token without servers")
		}
	})
}

func FuzzDecodeReply(f *testing.F) {
	seed, err := EncodeReply(&Access{Credential: "c", Servers: []string{"a:1"}}, nil)
	if err != nil {
		f.Fatal(err)
	}
	f.Add(seed)
	f.Fuzz(func(t *testing.T, data []byte) {
		var access Access
		if refusal, ok := errors.AsType[Refusal](DecodeReply(data, &access)); ok && (refusal == "" || access.Credential != "") {
			t.Fatalf("the refusal %q came with %+v", refusal, access)
		}
	})
}

func BenchmarkDecodeReport(b *testing.B) {
	data := encoded(b, usualReport())
	b.ReportAllocs()
	for r := new(Report); b.Loop(); {
		if err := DecodeReport(data, r); err != nil {
			b.Fatal(err)
		}
	}
	b.ReportMetric(float64(len(data)), "bytes/report")
}
