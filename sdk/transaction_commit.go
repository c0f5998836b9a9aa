package sdk

import (
	"cmp"
	"context"
	_ "embed"
	"fmt"
	"slices"
	"strconv"
	"time"
)

//go:embed lua/commit.lua
var commitSource string

var (
	commitScript = NewScript(Deduplicated, LuaHelpers, commitSource)
	checkScript  = NewScript(ReadOnly, LuaHelpers, commitSource)
)

// maxCommandArgs keeps a command of a commit well within Lua's stack limit.
const maxCommandArgs = 2048

// The replies of lua/commit.lua.
const (
	replyConflict      = 0
	replyPublishDenied = 2
)

// Commit collects the read checks and plain write commands of a transaction. One script checks
// the types of all keys, the reads and, from Redis 7, the ACL, and only then runs the writes.
// Redis cannot roll back, so a write must be a command that cannot fail on a key of its declared type.
type Commit struct {
	checkOnly bool
	keys      []string
	keyTypes  []any

	checks, messages, writes, expiries argSection
	deadline                           int64
	timeToken                          string
	needsMemory                        bool
	replication                        *Replication
	hooks                              []func(publishDenied bool)
	err                                error
}

// argSection is a sequence of items for lua/commit.lua, each of which is one or two lists.
type argSection struct {
	itemCount int
	args      []any
}

func (s *argSection) addItem(lists ...[]any) {
	s.itemCount++
	for _, list := range lists {
		s.args = append(append(s.args, len(list)), list...)
	}
}

// IsCheckOnly reports that the transaction's function has failed. The participant must then add only checks.
func (c *Commit) IsCheckOnly() bool { return c.checkOnly }

// CommitKey is a key that a [Commit] has declared.
type CommitKey struct {
	commit *Commit
	index  int // in KEYS
}

// DeclareKey returns key for checks and writes. Unless it is missing or has keyType, in
// the words of TYPE, the transaction fails with factory.ErrWrongType.
func (c *Commit) DeclareKey(key, keyType string) CommitKey {
	c.keys, c.keyTypes = append(c.keys, key), append(c.keyTypes, keyType)
	return CommitKey{c, len(c.keys)}
}

// Check runs "command key args…", and reports a conflict unless the reply is one
// of accepted, whose elements are strings, integers or nil.
func (k CommitKey) Check(accepted []any, command string, args ...any) {
	replies := make([]any, len(accepted))
	for i, reply := range accepted {
		if replies[i] = ""; reply != nil {
			replies[i] = "=" + fmt.Sprint(reply)
		}
	}
	k.commit.checks.addItem(k.buildCommand(command, args), replies)
}

// Write adds "command key args…", with at most 2,048 arguments. A full server rejects the whole commit.
func (k CommitKey) Write(command string, args ...any) {
	k.commit.needsMemory = true
	k.Delete(command, args...)
}

// Delete is Write for a command that needs no memory, such as HDEL or UNLINK. A full server accepts a commit of only those.
func (k CommitKey) Delete(command string, args ...any) {
	k.commit.writes.addItem(k.buildCommand(command, args))
}

func (k CommitKey) buildCommand(command string, args []any) []any {
	if len(args) > maxCommandArgs {
		k.commit.err = fmt.Errorf("%w: %s has %d arguments, and the limit is %d", ErrTransactionTooLarge, command, len(args), maxCommandArgs)
	}
	return append([]any{command, k.index}, args...)
}

// ExpireAtLastDeadline makes the key expire, after all writes, at the highest score of the
// sorted set deadlines, in Unix milliseconds. A score of +inf removes the key's TTL.
func (k CommitKey) ExpireAtLastDeadline(deadlines CommitKey) {
	k.commit.expiries.addItem([]any{k.index, deadlines.index})
}

// CheckBefore reports a conflict if the server's clock has reached deadline, in Unix milliseconds.
func (c *Commit) CheckBefore(deadline int64) {
	c.deadline = min(cmp.Or(c.deadline, deadline), deadline)
}

// FormatServerTime returns a placeholder that can stand once in a string argument. The script
// replaces it with the server's time at the commit plus offset, in Unix milliseconds.
func (c *Commit) FormatServerTime(offset time.Duration) string {
	if c.timeToken == "" {
		c.timeToken = NewID() // random, so that no user's value contains it
	}
	return c.timeToken + strconv.FormatInt(offset.Milliseconds(), 10) + ";"
}

// Publish sends wake-up or invalidation messages on a [SignalChannel], after the checks and before
// the writes. If required, an ACL that denies them fails the transaction with factory.ErrDenied.
func (c *Commit) Publish(channel string, required bool, payloads ...any) {
	c.messages.addItem([]any{channel, required}, payloads)
}

// RequireReplication makes the commit wait for at least the replicas that replication requires.
func (c *Commit) RequireReplication(replication *Replication) {
	if replication == nil {
		return
	}
	// As an unsigned number, -1 (every required replica) is the highest count.
	if c.replication == nil || uint(replication.acks.Replicas) > uint(c.replication.acks.Replicas) { //nolint:gosec // see above
		c.replication = replication
	}
}

// OnWrite registers hook to run before Transact returns, if the writes were or may have
// been applied. publishDenied says that the server rejected a message that was not required.
func (c *Commit) OnWrite(hook func(publishDenied bool)) { c.hooks = append(c.hooks, hook) }

// commit checks the reads and, unless checkOnly, applies the writes.
func (s *transactionState) commit(ctx context.Context, checkOnly bool) (conflict bool, err error) {
	c := &Commit{checkOnly: checkOnly}
	for _, key := range s.keys {
		if err := s.participants[key].PrepareCommit(ctx, c); err != nil {
			return false, err
		}
	}
	if len(c.keys) == 0 {
		return false, nil
	}
	var reply int64
	if err = cmp.Or(c.err, ctx.Err(), s.rt.checkSameServer(ctx, s.keys)); err == nil {
		reply, err = c.send(ctx, s.rt)
	}
	if err == nil && reply == replyConflict {
		return true, nil
	}
	for _, hook := range c.hooks {
		hook(reply == replyPublishDenied)
	}
	if err != nil {
		return false, fmt.Errorf("commit: %w", err)
	}
	return false, nil
}

func (c *Commit) send(ctx context.Context, rt *Runtime) (int64, error) {
	publishCommand, err := rt.GetPublishCommand(ctx)
	if err != nil {
		return 0, err
	}
	sections := []argSection{c.checks, c.messages, c.writes, c.expiries}
	script, replication := commitScript, c.replication
	if c.checkOnly || c.writes.itemCount == 0 {
		sections, script, replication = sections[:1], checkScript, nil
	}
	args := slices.Concat([]any{c.timeToken, c.deadline, publishCommand, c.needsMemory}, c.keyTypes)
	for _, section := range sections {
		args = append(append(args, section.itemCount), section.args...)
	}
	return rt.RunScript(ctx, script, ScriptCall{Keys: c.keys, Args: args, Replication: replication}).Int64()
}
