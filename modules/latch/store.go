package latch

import (
	"context"
	"embed"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/rediboot/rediboot/factory"
	"github.com/rediboot/rediboot/sdk"
)

// firstCleanupDelay is when a timed generation without a TTL is first checked.
const firstCleanupDelay = time.Second

//go:embed lua
var luaFiles embed.FS

var (
	writeScript         = sdk.NewScript(sdk.Deduplicated, sdk.LuaHelpers, sdk.ReadLua(luaFiles, "common", "write"))
	readScript          = sdk.NewScript(sdk.ReadOnly, sdk.LuaHelpers, sdk.ReadLua(luaFiles, "common", "read"))
	otherDatabaseScript = sdk.NewScript(sdk.ReadOnly, sdk.ReadLua(luaFiles, "exists_in_other_database"))
)

// state is a latch at one instant.
type state struct {
	count int64
	// generationID is new whenever Go begins or ends a generation. It is empty once it has expired.
	generationID string
	// expiryTime is the earliest time at which the latch can expire, or zero.
	expiryTime time.Time
}

func (s state) isTimed() bool {
	return strings.HasPrefix(s.generationID, "timed:") && !s.expiryTime.IsZero()
}

func (s state) hasReachedZero() bool { return strings.HasPrefix(s.generationID, "zero:") }

func (l *Latch) read(ctx context.Context) (state, error) {
	sendTime := time.Now()
	reply, err := l.client.runtime.RunScript(ctx, readScript, sdk.ScriptCall{Keys: []string{l.key, l.generationKey}}).Slice()
	if err != nil {
		return state{}, err
	}
	text, _ := reply[0].(string)
	count, err := strconv.ParseInt(text, 10, 64)
	if err != nil {
		return state{}, fmt.Errorf("%w: the key holds a string that is not a count", factory.ErrWrongType)
	}
	s := state{count: max(count, 0)}
	s.generationID, _ = reply[1].(string)
	if remainingMillis, _ := reply[2].(int64); remainingMillis >= 0 {
		s.expiryTime = sendTime.Add(time.Duration(remainingMillis) * time.Millisecond)
	}
	return s, nil
}

// existsInOtherDatabase reports whether a latch of the same name has recently begun
// or ended a generation in another database of the server.
func (l *Latch) existsInOtherDatabase(ctx context.Context) (bool, error) {
	if l.client.runtime.IsCluster() {
		return false, nil
	}
	return l.client.runtime.RunScript(ctx, otherDatabaseScript, sdk.ScriptCall{Keys: []string{l.generationKey}}).Bool()
}

// write reports whether the action changed the latch.
func (l *Latch) write(ctx context.Context, action string, count int64, expiry time.Duration) (bool, error) {
	runtime := l.client.runtime
	if err := runtime.CheckDurability(ctx); err != nil {
		return false, err
	}
	publishCommand, err := runtime.GetPublishCommand(ctx)
	if err != nil {
		return false, err
	}
	expiryMillis, mayEvict := "", false
	if expiry > 0 {
		expiryMillis = sdk.FormatMillis(expiry)
		if mayEvict, err = runtime.MayEvict(ctx); err != nil {
			return false, err
		}
	}
	id := sdk.NewID()
	changed, err := runtime.RunScript(ctx, writeScript, sdk.ScriptCall{
		Keys:        []string{l.key, l.generationKey},
		Args:        []any{action, id, publishCommand, l.channel, count, expiryMillis, mayEvict},
		Replication: l.replication,
	}).Bool()
	if mayEvict && (changed || errors.Is(err, factory.ErrOutcomeUnknown)) {
		l.scheduleCleanup(id, min(expiry, firstCleanupDelay)+expiryTolerance)
	}
	return changed, err
}

// scheduleCleanup reads the latch after delay, and again until the generation id has ended. Its keys have
// no TTL, and a read after its end deletes them. The delay doubles, so a long expiry
// costs few reads, and a generation that ends early keeps no timer until its expiry.
func (l *Latch) scheduleCleanup(id string, delay time.Duration) {
	l.client.runtime.StartTaskAfter(delay, func(ctx context.Context) {
		switch s, err := l.read(ctx); {
		case sdk.IsTransient(err):
			l.scheduleCleanup(id, 2*delay)
		case strings.HasPrefix(s.generationID, "timed:"+id):
			l.scheduleCleanup(id, min(2*delay, max(time.Until(s.expiryTime), 0))+expiryTolerance)
		}
	})
}
