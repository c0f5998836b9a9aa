package chaos

import (
	"context"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/rediboot/rediboot/internal/timeutil"
	"github.com/rediboot/rediboot/modules/lock"
)

// HoldKind is a kind of lock, or a permit.
type HoldKind string

// The kinds that workers contend for.
const (
	Mutex     HoldKind = "mutex"
	Fenced    HoldKind = "fenced"
	Fair      HoldKind = "fair"
	ReadLock  HoldKind = "read"
	WriteLock HoldKind = "write"
	Multi     HoldKind = "multi"
	Permit    HoldKind = "permit"
)

// PermitCount is the semaphore's limit.
const PermitCount = 3

// ListHoldKinds returns every kind.
func ListHoldKinds() []HoldKind {
	return []HoldKind{Mutex, Fenced, Fair, ReadLock, WriteLock, Multi, Permit}
}

// listHashTags returns a name for each shard of a cluster of three.
func listHashTags() []string { return []string{"a", "b", "c"} }

func (k HoldKind) listNames() []string {
	switch k {
	case ReadLock, WriteLock:
		return []string{"read-write"}
	case Multi:
		return listHashTags()
	default:
		return []string{string(k)}
	}
}

// pickNames returns the names that one hold of this kind acquires.
func (k HoldKind) pickNames(random *rand.Rand) []string {
	names := k.listNames()
	random.Shuffle(len(names), func(i, j int) { names[i], names[j] = names[j], names[i] })
	return names[:min(2, len(names))]
}

// HoldEnd is how a hold ended.
type HoldEnd string

// The ends of a hold.
const (
	Released HoldEnd = "released"
	// Lost holds had their context canceled before their release.
	Lost HoldEnd = "lost"
	// Abandoned holds belong to a worker that exited without releasing them.
	Abandoned HoldEnd = "abandoned"
)

// Hold is an interval in which a worker was entitled to act: from its grant until its
// release or its local deadline, whichever came first. Times count from the start of the run.
type Hold struct {
	Worker      int
	Kind        HoldKind
	Names       []string
	Token       int64 `json:",omitempty"`
	From, Until time.Duration
	End         HoldEnd
}

func (h Hold) String() string {
	text := fmt.Sprintf("worker %d's %s %v from %.4fs to %.4fs (%s)", h.Worker, h.Kind, h.Names, h.From.Seconds(), h.Until.Seconds(), h.End)
	if h.Token != 0 {
		text += fmt.Sprintf(" with token %d", h.Token)
	}
	return text
}

// leaseContext is a hold's context, which knows its local deadline.
type leaseContext interface {
	context.Context
	RemainingTTL() time.Duration
}

// grant is the handle of a hold of any kind.
type grant struct {
	ctx     leaseContext
	token   int64
	release func(context.Context) error
}

func (c *clients) acquire(ctx context.Context, kind HoldKind, names []string) (grant, error) {
	var mutex *lock.Mutex
	switch kind {
	case Mutex:
		mutex = c.locks.Mutex(names[0])
	case Fenced:
		mutex = c.locks.Fenced(names[0])
	case Fair:
		mutex = c.locks.Fair(names[0])
	case ReadLock:
		mutex = c.locks.ReadWrite(names[0]).Read()
	case WriteLock:
		mutex = c.locks.ReadWrite(names[0]).Write()
	case Multi:
		mutex = c.locks.Multi(names...)
	case Permit:
		permit, err := c.semaphore.Acquire(ctx)
		if err != nil {
			return grant{}, err
		}
		return grant{ctx: permit.Context().(leaseContext), release: permit.Release}, nil
	}
	hold, err := mutex.Lock(ctx)
	if err != nil {
		return grant{}, err
	}
	return grant{ctx: hold.Context().(leaseContext), token: hold.Token(), release: hold.Unlock}, nil
}

// acquireBrokenMutex is a lock whose key expires long before its holder's deadline.
func (c *clients) acquireBrokenMutex(ctx context.Context, name string, lease time.Duration) (grant, error) {
	client, key := c.factory.Client(), "broken:"+name
	for !client.SetNX(ctx, key, 1, lease/100).Val() {
		if err := timeutil.SleepContext(ctx, 5*time.Millisecond); err != nil {
			return grant{}, err
		}
	}
	release := func(ctx context.Context) error { return client.Del(ctx, key).Err() }
	return grant{ctx: nonExpiringContext{context.Background(), lease}, release: release}, nil
}

type nonExpiringContext struct {
	context.Context
	lease time.Duration
}

func (c nonExpiringContext) RemainingTTL() time.Duration { return c.lease }
