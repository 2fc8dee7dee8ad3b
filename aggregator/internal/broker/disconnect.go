package broker

import (
	"context"
	"encoding/json"
	"errors"
	"sync"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"

	"github.com/nodecast/nodecast/aggregator/internal/secrets"
	"github.com/nodecast/nodecast/common/bus"
)

const (
	// rollCall is how long the servers of a cluster, whose number is not known, are given to answer.
	rollCall = time.Second
	// An aggregator that misses this many seconds of pulses is taken to be frozen.
	missedPulses = 4
	pulseSubject = "nodecast.pulse"
)

// disconnect closes a NATS user's connections on every server, or only those with a name.
func (l *Link) disconnect(ctx context.Context, user, name string) error {
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	request, err := json.Marshal(server.ConnzOptions{User: user, Username: true})
	if err != nil {
		return err
	}
	answers, err := l.system.SubscribeSync(l.system.NewInbox())
	if err != nil {
		return err
	}
	defer answers.Unsubscribe() //nolint:errcheck // it fails only if the connection has closed
	if err := l.system.PublishRequest("$SYS.REQ.SERVER.PING.CONNZ", answers.Subject, request); err != nil {
		return err
	}
	answer, err := answers.NextMsgWithContext(ctx)
	for err == nil {
		if err := l.kick(ctx, answer.Data, name); err != nil || !l.Clustered() {
			return err
		}
		if answer, err = answers.NextMsg(rollCall); errors.Is(err, nats.ErrTimeout) {
			return nil
		}
	}
	return err
}

// kick closes the connections in one server's list.
func (l *Link) kick(ctx context.Context, list []byte, name string) error {
	var found struct {
		Data  server.Connz
		Error *server.ApiError
	}
	if err := json.Unmarshal(list, &found); err != nil {
		return err
	}
	if found.Error != nil {
		return found.Error
	}
	for _, conn := range found.Data.Conns {
		if name != "" && conn.Name != name {
			continue
		}
		request, err := json.Marshal(server.KickClientReq{CID: conn.Cid})
		if err == nil {
			// The server's only complaint would be that the connection has already gone.
			_, err = l.system.RequestWithContext(ctx, "$SYS.REQ.SERVER."+found.Data.ID+".KICK", request)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// watchPeers disconnects aggregators that have frozen. NATS would take minutes
// to notice, and until then would hand them their share of reports and logins.
// One that was wrongly suspected just connects again.
func (b *Broker) watchPeers(ctx context.Context) error {
	var mu sync.Mutex
	missed := map[string]int{} // counted in our own pulses, so our own outage blames nobody
	_, err := b.store.Subscribe(pulseSubject, func(msg *nats.Msg) {
		mu.Lock()
		defer mu.Unlock()
		if string(msg.Data) != b.name {
			missed[string(msg.Data)] = 0
			return
		}
		for peer := range missed {
			if missed[peer]++; missed[peer] > missedPulses {
				delete(missed, peer)
				go b.dropPeer(ctx, peer)
			}
		}
	})
	for err == nil && bus.Sleep(ctx, time.Second) {
		_ = b.store.Publish(pulseSubject, []byte(b.name)) // it fails only while we are disconnected
	}
	return err
}

func (b *Broker) dropPeer(ctx context.Context, peer string) {
	for _, role := range []secrets.Role{secrets.RoleGate, secrets.RoleStore} {
		user, err := b.Secrets().PublicKey(role)
		if err == nil {
			err = b.disconnect(ctx, user, peer)
		}
		if err != nil && ctx.Err() == nil {
			b.log.Warn().Err(err).Str("aggregator", peer).Msg("cannot disconnect an aggregator that has gone quiet")
		}
	}
}
