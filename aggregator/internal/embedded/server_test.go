package embedded

import (
	"testing"

	"github.com/nats-io/nats-server/v2/server"
)

func TestASlowAnswerIsNoReasonToRestart(t *testing.T) {
	// One that is not listening yet gives the same words as one that was slow to say that it is.
	unstarted, err := server.NewServer(&server.Options{NoSigs: true})
	if err != nil {
		t.Fatal(err)
	}
	defer unstarted.Shutdown()
	slow := unstarted.Healthz(nil)
	if slow.Error == "" {
		t.Fatal("a server that was never started is healthy")
	}
	for name, c := range map[string]struct {
		health          *server.HealthStatus
		jetStream, want bool
	}{
		"healthy":           {&server.HealthStatus{}, true, true},
		"slow":              {slow, true, true},
		"stopped":           {slow, false, false},
		"without JetStream": {&server.HealthStatus{}, false, false},
		"a failed write":    {&server.HealthStatus{Error: "JetStream stream write error"}, true, false},
	} {
		if got := sound(c.health, c.jetStream); got != c.want {
			t.Errorf("%s (%q): sound is %v", name, c.health.Error, got)
		}
	}
}
