package embedded

import (
	"container/heap"
	"slices"
	"strconv"
	"time"

	"github.com/alicebob/miniredis/v2"
)

// expiry makes keys expire. miniredis counts TTLs down only by visiting every key,
// and overflows above 292 years, so the deadlines are kept here. In place of a TTL,
// miniredis stores the handle of a deadline, as a number of milliseconds. It thereby
// keeps, moves and removes deadlines exactly when Redis does.
//
// expiry does not know which arguments of a command are keys, and treats each as one.
type expiry struct {
	redis      *miniredis.Miniredis
	databases  []*miniredis.RedisDB // those in use
	byKey      map[databaseKey]*deadline
	queue      deadlineHeap
	lastHandle int64

	// The state of the running command, which includes the commands of its script or transaction.
	now      time.Time
	commands []command
	byHandle map[int64]time.Time // the deadlines that it has set, and those of its keys
}

type databaseKey struct {
	database *miniredis.RedisDB
	name     string
}

func (k databaseKey) getHandle() int64 { return k.database.TTL(k.name).Milliseconds() }

type deadline struct {
	key       databaseKey
	handle    int64
	expiresAt time.Time
	heapIndex int
}

func newExpiry(m *miniredis.Miniredis) *expiry {
	return &expiry{
		redis: m, databases: []*miniredis.RedisDB{m.DB(0)},
		byKey: map[databaseKey]*deadline{}, byHandle: map[int64]time.Time{},
	}
}

// beginCommand fixes the time that a client's command sees, and deletes the keys that have expired.
func (e *expiry) beginCommand() {
	e.now = time.Now()
	for len(e.queue) > 0 && e.queue[0].expiresAt.Before(e.now) {
		d := e.queue[0]
		if d.key.getHandle() == d.handle { // FLUSHALL names no key, so it leaves stale deadlines
			d.key.database.Del(d.key.name)
		}
		e.removeDeadline(d)
	}
}

// trackCommand must precede cmd. It does not call miniredis, which is locked during a script.
func (e *expiry) trackCommand(cmd command) {
	e.commands = append(e.commands, cmd)
	e.visitKeys(cmd, func(key databaseKey) {
		if d := e.byKey[key]; d != nil {
			e.byHandle[d.handle] = d.expiresAt
		}
	})
}

// newHandle returns the argument that stands for expiresAt in a command for miniredis.
func (e *expiry) newHandle(expiresAt time.Time) string {
	e.lastHandle++
	e.byHandle[e.lastHandle] = expiresAt
	return strconv.FormatInt(e.lastHandle, 10)
}

// endCommand updates the deadlines of the keys that were named since beginCommand.
func (e *expiry) endCommand() {
	for _, cmd := range e.commands {
		for _, arg := range cmd.listDatabaseArguments() {
			if index, err := strconv.Atoi(arg); err == nil && index >= 0 && !slices.Contains(e.databases, e.redis.DB(index)) {
				e.databases = append(e.databases, e.redis.DB(index))
			}
		}
		e.visitKeys(cmd, e.updateDeadline)
	}
	e.commands = nil
	if len(e.byHandle) > 0 {
		e.byHandle = map[int64]time.Time{}
	}
}

func (e *expiry) visitKeys(cmd command, visit func(databaseKey)) {
	for _, database := range e.databases {
		for _, name := range cmd.args {
			visit(databaseKey{database, name})
		}
	}
}

func (e *expiry) updateDeadline(key databaseKey) {
	handle := key.getHandle()
	if d := e.byKey[key]; d != nil {
		if d.handle == handle {
			return
		}
		e.removeDeadline(d)
	}
	if handle != 0 {
		d := &deadline{key: key, handle: handle, expiresAt: e.byHandle[handle]}
		e.byKey[key] = d
		heap.Push(&e.queue, d)
	}
}

func (e *expiry) removeDeadline(d *deadline) {
	heap.Remove(&e.queue, d.heapIndex)
	delete(e.byKey, d.key)
}

// deadlineHeap has the earliest deadline first.
type deadlineHeap []*deadline

func (q deadlineHeap) Len() int           { return len(q) }
func (q deadlineHeap) Less(i, j int) bool { return q[i].expiresAt.Before(q[j].expiresAt) }

func (q deadlineHeap) Swap(i, j int) {
	q[i], q[j] = q[j], q[i]
	q[i].heapIndex, q[j].heapIndex = i, j
}

func (q *deadlineHeap) Push(x any) {
	d := x.(*deadline)
	d.heapIndex = len(*q)
	*q = append(*q, d)
}

func (q *deadlineHeap) Pop() any {
	last := len(*q) - 1
	d := (*q)[last]
	(*q)[last], *q = nil, (*q)[:last]
	return d
}
