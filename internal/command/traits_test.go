package command_test

import (
	"testing"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"

	"github.com/rediboot/rediboot/internal/command"
)

func TestBlockingTrait(t *testing.T) {
	isBlocking := func(args ...any) bool { return command.Of(redis.NewCmd(t.Context(), args...)).Has(command.Blocking) }
	for _, name := range []string{"BLPOP", "brpop", "brpoplpush", "blmove", "blmovem", "blmpop", "bzpopmin", "bzpopmax", "bzmpop"} {
		assert.True(t, isBlocking(name, "key", 0), name)
	}
	assert.True(t, isBlocking("xread", "block", 0, "streams", "key", "$"))
	assert.False(t, isBlocking("xread", "streams", "block", "$"))
	assert.False(t, isBlocking("lmove", "from", "to", "left", "right"))
}
