package lock

import (
	"context"
	"fmt"
	"regexp"
	"strings"
	"time"

	"github.com/rediboot/rediboot/factory"
	"github.com/rediboot/rediboot/sdk"
)

// ownerPattern matches our owners, and Redisson's: a UUID and a thread id.
var ownerPattern = regexp.MustCompile(`(?s)^([A-Z2-7]{16}:\d+(@.*)?|[[:xdigit:]]{8}(-[[:xdigit:]]{4}){3}-[[:xdigit:]]{12}:-?\d+)$`)

// Holder describes who has a lock, as the server sees it.
type Holder struct {
	// Key is the lock's name, with the key prefix.
	Key string
	// Owner identifies the grant. For Redisson it is the client's id and the thread's.
	Owner string
	// Label is the text given to WithLabel.
	Label string
	// TimeLeft is the rest of the lease. It is negative if the key has no expiry.
	TimeLeft time.Duration
}

// Holders returns those who have the lock now: none if it is free, and more
// than one only for readers and for a Multi. Each side of a read-write lock
// reports its own holders.
func (m *Mutex) Holders(ctx context.Context) ([]Holder, error) {
	if m.err != nil {
		return nil, m.err
	}
	var holders []Holder
	for _, key := range m.keys {
		reply, err := m.inspectKey(ctx, key)
		if err != nil {
			return nil, wrapError("inspect", key, err)
		}
		for ; len(reply) >= 2; reply = reply[2:] {
			owner, _ := reply[0].(string)
			remainingMillis, _ := reply[1].(int64)
			_, label, _ := strings.Cut(owner, labelSeparator)
			holders = append(holders, Holder{Key: key, Owner: owner, Label: label, TimeLeft: time.Duration(remainingMillis) * time.Millisecond})
		}
	}
	return holders, nil
}

// inspectKey returns each holder's owner and remaining milliseconds.
func (m *Mutex) inspectKey(ctx context.Context, key string) ([]any, error) {
	runtime := m.client.runtime
	if err := m.client.checkOpen(ctx); err != nil {
		return nil, err
	}
	mayEvict, err := runtime.MayEvict(ctx)
	if err != nil {
		return nil, err
	}
	call := sdk.ScriptCall{Keys: []string{key}, Args: []any{mayEvict, m.kind.getAccessMode()}}
	if mayEvict && m.kind.hasBackup {
		call.Keys = append(call.Keys, runtime.BuildSlotKey(key, backupKind))
	}
	reply, err := runtime.RunScript(ctx, m.kind.inspect, call).Result()
	values, isList := reply.([]any)
	if err == nil && !isList {
		err = factory.ErrWrongType
	}
	return values, err
}

// IsLocked reports whether the lock has any Holders.
func (m *Mutex) IsLocked(ctx context.Context) (bool, error) {
	holders, err := m.Holders(ctx)
	return len(holders) > 0, err
}

// ForceUnlock takes the lock from its present Holders, wakes its waiters, and
// reports whether there were any. A holder on this Client is told at once. One
// elsewhere is told by its next renewal, and believes until then that it has the lock.
//
// It changes nothing, and returns factory.ErrWrongType, unless every owner is rediboot's or Redisson's.
func (m *Mutex) ForceUnlock(ctx context.Context) (bool, error) {
	holders, err := m.Holders(ctx)
	if err != nil {
		return false, err
	}
	for _, h := range holders {
		if !ownerPattern.MatchString(h.Owner) {
			return false, wrapError("force-unlock", h.Key, fmt.Errorf("%w: its field is not a lock's owner", factory.ErrWrongType))
		}
	}
	// Releasing each by its owner makes a resend harmless to the next holder.
	for _, h := range holders {
		m.client.runtime.RevokeLease(h.Owner)
		// A holder that cannot read the eviction policy keeps a backup, from which it would restore the lock.
		release := request{grant: m.newGrant(h.Key), id: h.Owner, action: actionRelease, mayEvict: true}
		if _, err := m.client.send(ctx, release); err != nil {
			return false, wrapError("force-unlock", h.Key, err)
		}
	}
	return len(holders) > 0, nil
}
