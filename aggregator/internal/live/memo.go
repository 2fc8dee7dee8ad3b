package live

import "sync"

// memo remembers the answer for the latest key, so that many readers of one ranking share one computation.
type memo[K comparable, V any] struct {
	mu    sync.Mutex
	key   *K
	value V
}

func (m *memo[K, V]) get(key K, compute func() (V, error)) (V, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.key != nil && *m.key == key {
		return m.value, nil
	}
	value, err := compute()
	if err == nil {
		m.key, m.value = &key, value
	}
	return value, err
}
