package forecast

// ring keeps the latest items of an endless sequence, under their numbers in it.
type ring[T any] struct {
	Items []T
	Next  int // the number of the next item
}

// push adds an item, in place of the oldest once there are limit.
func (r *ring[T]) push(item T, limit int) {
	if len(r.Items) < limit {
		if r.Items == nil {
			r.Items = make([]T, 0, limit)
		}
		r.Items = append(r.Items, item)
	} else {
		r.Items[r.Next%limit] = item
	}
	r.Next++
}

// first is the number of the oldest item.
func (r *ring[T]) first() int { return r.Next - len(r.Items) }

func (r *ring[T]) at(number int) *T { return &r.Items[number%len(r.Items)] }

func (r *ring[T]) valid(limit int) bool {
	return r.Next == len(r.Items) && r.Next <= limit || len(r.Items) == limit && r.Next > limit && r.Next < 1<<40
}
