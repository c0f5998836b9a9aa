package sdk

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
)

func TestYieldLastsUntilEachOtherProcessHasReleased(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		y := yieldState{ownMessageCount: 1}
		y.start(2, time.Millisecond)
		for range 3 { // our own message, then those of two processes
			require.Equal(t, 4*time.Millisecond, y.getRemainingTime())
			y.recordMessage()
		}
		require.Zero(t, y.getRemainingTime())
	})
}

func TestUnansweredYieldsDoubleAndStayRare(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var y yieldState
		var yieldTime time.Duration
		start := time.Now()
		for time.Since(start) < time.Minute {
			y.start(1, 0)
			remaining := max(y.getRemainingTime(), 0)
			yieldTime += remaining
			time.Sleep(remaining + time.Millisecond)
		}
		require.Equal(t, maxYieldTimeout, y.timeout)
		require.Less(t, yieldTime, time.Minute/yieldPauseFactor)

		y.recordMessage()
		y.start(2, 0)
		require.Equal(t, minYieldTimeout, y.getRemainingTime())
	})
}
