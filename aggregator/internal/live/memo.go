package live

import (
	"sync"
	"time"
)

// An answer that takes longer than quick may come from an earlier ranking, up to memoLife ago.
const quick, memoLife = 150 * time.Millisecond, 10 * time.Minute

// memo keeps the latest answer to one kind of question, so that the readers of a ranking share one computation.
type memo[V any] struct {
	computing sync.Mutex

	mu     sync.Mutex
	latest *answer[V]
}

type answer[V any] struct {
	question int
	ranked   time.Time
	took     time.Duration
	value    V
}

func (m *memo[V]) known(question int) (a answer[V]) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.latest != nil && m.latest.question == question {
		return *m.latest
	}
	return a
}

// get answers a question about the ranking of a time.
func (m *memo[V]) get(question int, ranked time.Time, compute func() (V, error)) (V, error) {
	a := m.known(question)
	switch {
	case !a.ranked.Before(ranked):
	case a.took < quick || ranked.Sub(a.ranked) > memoLife:
		m.computing.Lock()
		return m.refresh(question, ranked, compute)
	case m.computing.TryLock():
		go func() { _, _ = m.refresh(question, ranked, compute) }() // a fault reaches a reader once the answer is too old
	}
	return a.value, nil
}

// refresh is called with computing held, and releases it.
func (m *memo[V]) refresh(question int, ranked time.Time, compute func() (V, error)) (V, error) {
	defer m.computing.Unlock()
	if a := m.known(question); !a.ranked.Before(ranked) {
		return a.value, nil
	}
	start := time.Now()
	value, err := compute()
	if err == nil {
		m.mu.Lock()
		defer m.mu.Unlock()
		m.latest = &answer[V]{question, ranked, time.Since(start), value}
	}
	return value, err
}

// warm computes an answer ahead of its readers, if the one kept is half way to being too old.
func (m *memo[V]) warm(question int, ranked time.Time, compute func() (V, error)) {
	if ranked.Sub(m.known(question).ranked) > memoLife/2 && m.computing.TryLock() {
		go func() { _, _ = m.refresh(question, ranked, compute) }() // a reader who needs it gets the fault
	}
}
