package deadline_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/rediboot/rediboot/sdk/internal/deadline"
)

func TestValuesLeaveInOrderOfTheirLastDueTime(t *testing.T) {
	var h deadline.Heap[int]
	indexes := make([]deadline.Index, 5)
	for i, due := range []time.Duration{30, 10, 50, 20, 40} {
		h.Set(i, &indexes[i], due)
	}
	h.Set(2, &indexes[2], 5)
	h.Set(1, &indexes[1], 35)
	require.True(t, h.Remove(&indexes[3]))
	require.False(t, h.Remove(&indexes[3]))

	var order []int
	for i, _, ok := h.First(); ok; i, _, ok = h.First() {
		order = append(order, i)
		h.Remove(&indexes[i])
	}
	require.Equal(t, []int{2, 0, 1, 4}, order)
}
