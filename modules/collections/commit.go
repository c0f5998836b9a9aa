package collections

import (
	"context"
	"slices"
	"strconv"

	"github.com/rediboot/rediboot/sdk"
)

// commitBuilder translates a participant to plain commands, with the same effect as store.lua.
type commitBuilder struct {
	*participant
	commit            *sdk.Commit
	data, expiryIndex sdk.CommitKey
}

// PrepareCommit implements sdk.Participant.
func (p *participant) PrepareCommit(ctx context.Context, commit *sdk.Commit) error {
	s := p.store
	hasWrites := !commit.IsCheckOnly() && (p.isCleared() || len(p.writes) > 0)
	if !hasWrites && len(p.reads) == 0 && p.size == nil {
		return nil
	}
	b := commitBuilder{participant: p, commit: commit, data: commit.DeclareKey(s.key, s.kind.getCommands().keyType)}
	if s.kind.isCache() && (hasWrites || p.size != nil) {
		// Every script rejects a plain hash, and resets a cache of which one key was evicted.
		// The size was read by one, so the check below fails only after a further eviction.
		if hasWrites {
			if hasMore, err := s.sendSweep(ctx); err != nil {
				return err
			} else if hasMore {
				s.startSweep()
			}
		}
		indexKey := s.getAuxiliaryNames().expiryIndex
		b.expiryIndex = commit.DeclareKey(indexKey, "zset")
		b.data.Check([]any{0, 2}, "EXISTS", indexKey)
	}
	b.addChecks()
	if hasWrites {
		changes := make([]change, 0, len(p.writes))
		for _, buffered := range p.writes {
			changes = append(changes, buffered.change)
		}
		b.addWrites(changes)
		b.addInvalidations(changes)
	}
	return nil
}

func (b commitBuilder) addChecks() {
	kind := b.store.kind
	switch {
	case b.size == nil:
	case kind.isCache():
		b.expiryIndex.Check([]any{b.size.indexCount}, "ZCOUNT", "("+b.commit.FormatServerTime(0), "+inf")
	default:
		b.data.Check([]any{b.size.count}, kind.getCommands().size)
	}
	for field, result := range b.reads {
		if kind == kindBucket {
			b.data.Check(getAcceptedReplies(kind, result), "GET")
		} else {
			b.data.Check(getAcceptedReplies(kind, result), kind.getCommands().get, field)
		}
		if result.deadline != 0 {
			b.commit.CheckBefore(result.deadline)
		}
	}
}

// getAcceptedReplies returns the replies which show that a field is unchanged since result.
func getAcceptedReplies(k kind, result readResult) []any {
	switch {
	case k == kindSet && result.found:
		return []any{1}
	case k == kindSet:
		return []any{0}
	case k.isCache() && result.found:
		return []any{result.storedText}
	case result.found:
		return []any{result.value}
	case result.storedText != "": // it has expired, and may be swept
		return []any{nil, result.storedText}
	default:
		return []any{nil}
	}
}

func (b commitBuilder) addWrites(changes []change) {
	kind := b.store.kind
	b.commit.RequireReplication(b.store.replication)
	if b.isCleared() {
		b.data.Delete("UNLINK")
		if kind.isCache() {
			b.expiryIndex.Delete("UNLINK")
		}
	}
	for _, c := range changes {
		switch {
		case kind == kindBucket:
			b.addBucketWrite(c)
		case kind.isCache():
			b.addCacheWrite(c)
		case c.expiry == removeEntry:
			b.data.Delete(kind.getCommands().remove, c.field)
		case kind == kindSet:
			b.data.Write("SADD", c.field)
		default:
			b.data.Write("HSET", c.field, c.value)
		}
	}
	if kind.isCache() {
		b.data.ExpireAtLastDeadline(b.expiryIndex)
		b.expiryIndex.ExpireAtLastDeadline(b.expiryIndex)
	}
}

func (b commitBuilder) addBucketWrite(c change) {
	switch c.expiry {
	case removeEntry:
		b.data.Delete("UNLINK")
	case noExpiry:
		b.data.Write("SET", c.value)
	case keepExpiry:
		b.data.Write("SET", c.value, "KEEPTTL")
	default:
		b.data.Write("SET", c.value, "PX", int64(c.expiry))
	}
}

func (b commitBuilder) addCacheWrite(c change) {
	deadline, score := "0", "+inf"
	switch previous := b.reads[c.field].deadline; {
	case c.expiry == removeEntry:
		b.data.Delete("HDEL", c.field)
		b.expiryIndex.Delete("ZREM", c.field)
		return
	case c.expiry == keepExpiry && previous != 0:
		deadline = strconv.FormatInt(previous, 10)
		score = deadline
	case c.expiry > 0:
		deadline = b.commit.FormatServerTime(convertMillis(int64(c.expiry)))
		score = deadline
	}
	b.data.Write("HSET", c.field, "exp="+deadline+";"+c.value)
	b.expiryIndex.Write("ZADD", score, c.field)
}

// addInvalidations revokes the claims of running loaders, and invalidates local caches.
func (b commitBuilder) addInvalidations(changes []change) {
	s := b.store
	if s.kind == kindSet || s.kind == kindSetCache {
		return
	}
	fields, messages := make([]any, len(changes)), make([]any, len(changes))
	for i, c := range changes {
		fields[i], messages[i] = c.field, invalidateFieldPrefix+c.field
	}
	names := s.getAuxiliaryNames()
	claims := b.commit.DeclareKey(names.claims, "hash")
	if b.isCleared() {
		claims.Delete("UNLINK")
		fields, messages = nil, []any{invalidateAllMessage}
	}
	for batch := range slices.Chunk(fields, maxBatchEntries) {
		claims.Delete("HDEL", batch...)
	}
	if !s.kind.isMapCache() {
		return
	}
	b.commit.Publish(names.changesChannel, s.kind == kindLocal, messages...)
	b.commit.OnWrite(func(publishDenied bool) {
		if publishDenied {
			s.reportPublishDenied()
		}
		if b.isCleared() {
			s.localCaches.invalidateAll(s)
		} else {
			s.localCaches.invalidateFields(s, changes)
		}
	})
}
