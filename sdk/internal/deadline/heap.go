// Package deadline orders values by when they are due, so that one timer serves them all.
package deadline

import (
	"container/heap"
	"time"
)

// Index is a value's position in a Heap. The value stores it, and the zero Index is in no heap.
type Index int32

// IsScheduled reports whether the value is in the heap.
func (i Index) IsScheduled() bool { return i != 0 }

// Heap has the value that is due first on top. The zero Heap is empty. It takes no lock.
type Heap[T any] struct{ items items[T] }

// Set adds value, or moves it if it is scheduled.
func (h *Heap[T]) Set(value T, index *Index, due time.Duration) {
	if !index.IsScheduled() { // not heap.Push, which would box the item
		h.items = append(h.items, item[T]{value: value, index: index})
		*index = Index(len(h.items))
	}
	h.items[*index-1].due = due
	heap.Fix(&h.items, int(*index-1))
}

// Remove reports whether the value was scheduled.
func (h *Heap[T]) Remove(index *Index) bool {
	if !index.IsScheduled() {
		return false
	}
	heap.Remove(&h.items, int(*index-1))
	return true
}

// First returns the value that is due first, if there is any.
func (h *Heap[T]) First() (value T, due time.Duration, ok bool) {
	if len(h.items) == 0 {
		return value, 0, false
	}
	return h.items[0].value, h.items[0].due, true
}

// Values returns every value, in no order.
func (h *Heap[T]) Values() []T {
	values := make([]T, len(h.items))
	for i, item := range h.items {
		values[i] = item.value
	}
	return values
}

type item[T any] struct {
	due   time.Duration
	index *Index
	value T
}

type items[T any] []item[T]

func (s *items[T]) Len() int           { return len(*s) }
func (s *items[T]) Less(i, j int) bool { return (*s)[i].due < (*s)[j].due }
func (s *items[T]) Push(x any)         { *s = append(*s, x.(item[T])) }

func (s *items[T]) Swap(i, j int) {
	all := *s
	all[i], all[j] = all[j], all[i]
	*all[i].index, *all[j].index = Index(i+1), Index(j+1)
}

func (s *items[T]) Pop() any {
	last := len(*s) - 1
	*(*s)[last].index = 0
	(*s)[last] = item[T]{}
	*s = (*s)[:last]
	return nil
}
