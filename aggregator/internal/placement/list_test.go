package placement

import (
	"reflect"
	"testing"

	"github.com/go-json-experiment/json"
)

func FuzzListReadsAsAnySliceDoes(f *testing.F) {
	for _, seed := range []string{`["a","b.c",""]`, `[]`, `null`, `["a", "b"]`, `["a\"","b"]`, `["a,b"]`, `["a",1]`, `["a",["b"]]`, `"a"`, `["a","b`, "[\"\xff\"]"} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		var got List
		var want []string
		err, wantErr := json.Unmarshal(data, &got), json.Unmarshal(data, &want)
		if (err == nil) != (wantErr == nil) || err == nil && !reflect.DeepEqual([]string(got), want) {
			t.Errorf("got %q, %v; want %q, %v", got, err, want, wantErr)
		}
	})
}
