package chaos

import (
	"math/rand/v2"
	"time"
)

func pickDuration(random *rand.Rand, minimum, maximum time.Duration) time.Duration {
	return minimum + time.Duration(random.Int64N(int64(maximum-minimum)))
}

func pickElement[T any](random *rand.Rand, elements ...T) T {
	return elements[random.IntN(len(elements))]
}

// pickTimeout returns a timeout that cancels one call in ten.
func pickTimeout(random *rand.Rand) time.Duration {
	if random.IntN(10) == 0 {
		return pickDuration(random, 0, 20*time.Millisecond)
	}
	return callTimeout
}
