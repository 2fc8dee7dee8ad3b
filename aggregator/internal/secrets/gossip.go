package secrets

import (
	"fmt"
	"time"
)

// GossipStage is how long each stage of a rotation of the gossip key lasts.
// Agents must fetch their keys at least twice in that time.
const GossipStage = 30 * time.Minute

// Keyring holds the gossip key. A new key is first only accepted, then used,
// and last the old one is dropped, so that peers always share one.
type Keyring struct {
	Current, Previous []byte
	Switch            time.Time // when Current takes over from Previous
}

// Keys returns the keys that agents should hold at a time. They encrypt with the first.
func (k Keyring) Keys(now time.Time) [][]byte {
	switch {
	case k.Previous == nil || now.After(k.Settled()):
		return [][]byte{k.Current}
	case now.Before(k.Switch):
		return [][]byte{k.Previous, k.Current}
	}
	return [][]byte{k.Current, k.Previous}
}

// Settled is when the previous key stops being accepted.
func (k Keyring) Settled() time.Time { return k.Switch.Add(GossipStage) }

// Rotate starts the move to a new key.
func (k *Keyring) Rotate(now time.Time) error {
	if len(k.Keys(now)) > 1 {
		return fmt.Errorf("the gossip key is still being rotated; try again after %s", k.Settled().UTC().Format(time.RFC3339))
	}
	*k = Keyring{Current: randomKey(), Previous: k.Current, Switch: now.Add(GossipStage)}
	return nil
}
