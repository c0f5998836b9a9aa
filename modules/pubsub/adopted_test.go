package pubsub_test

import (
	"context"
	"testing"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"

	"github.com/rediboot/rediboot/factory"
	"github.com/rediboot/rediboot/internal/testutil"
	"github.com/rediboot/rediboot/modules/pubsub"
	"github.com/rediboot/rediboot/redistest"
)

func TestListenerOnAdoptedClientFollowsFailover(t *testing.T) {
	t.Parallel()
	d, ctx := redistest.Sentinel(t), testutil.Context(t)
	own := redis.NewFailoverClient(&redis.FailoverOptions{MasterName: redistest.MasterName, SentinelAddrs: []string{d.Sentinels()[0].Addr()}})
	defer func() { _ = own.Close() }()
	f, err := factory.Adopt(own, nil)
	require.NoError(t, err)
	defer func() { _ = f.Close(ctx) }()
	c, err := pubsub.New(f)
	require.NoError(t, err)

	received, errs := make(chan string, 1024), make(chan error, 1024)
	_, err = pubsub.NewTopic[string](c, "news").Subscribe(ctx, func(_ context.Context, v string) { received <- v },
		pubsub.WithErrorHandler(func(_ context.Context, err error) { errs <- err }))
	require.NoError(t, err)

	require.NoError(t, d.Failover(ctx, ""))
	require.ErrorIs(t, testutil.Receive(t, errs), pubsub.ErrGap)
	testutil.WaitUntil(t, func() bool { return d.Master("").Client().Publish(ctx, "news", "back").Val() == 1 })
	require.Equal(t, "back", testutil.Receive(t, received))
}
