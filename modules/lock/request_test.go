package lock

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/rediboot/rediboot/factory"
	"github.com/rediboot/rediboot/sdk"
)

func TestOnlyAnAcquireFailsWithAnUnacknowledgedBatch(t *testing.T) {
	t.Parallel()
	for action, expectedErr := range map[action]error{actionAcquire: factory.ErrUnacknowledged, actionDequeue: nil, actionRelease: nil} {
		c := &call{In: request{action: action}, Err: factory.ErrUnacknowledged}
		parseReply(sdk.Values{}, []*call{c})
		require.Equal(t, expectedErr, c.Err, "action %d", action)
	}
}
