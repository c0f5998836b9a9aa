package pubsub

import (
	"slices"
	"sync"

	"github.com/rediboot/rediboot/sdk"
)

// A listener takes at most this much from the log at once, and the log is trimmed as often.
const (
	batchMessages = 256
	batchBytes    = 1 << 20
)

type recordKind uint8

const (
	messageRecord recordKind = iota
	gapRecord
	overflowRecord
)

type record struct {
	channel, payload string
	// count is the number of bytes appended before this record, or of the messages that an overflowRecord reports.
	count int64
	kind  recordKind
}

// messageLog buffers one channel. A message is appended once for all listeners,
// and each copies batches from its own cursor. So a busy listener costs
// the socket's reader nothing, and all backlogs share their memory.
type messageLog struct {
	channel      sdk.Channel
	subscription *sdk.Subscription

	mu      sync.Mutex
	records []record
	first   int64 // position of records[0]
	bytes   int64 // total appended
	// listeners[:idleCount] are not running and must be woken for more.
	listeners []*Subscription
	idleCount int
	waking    bool // wakeIdleListeners is about to run
	// The log is next trimmed at this position or byte count.
	trimAt, trimAtBytes int64
}

// cursor is a listener's position in its log, guarded by the log's lock.
type cursor struct {
	index      int   // in messageLog.listeners, or -1 once removed
	position   int64 // of the next record
	dropped    int64
	reported   int64 // of dropped
	droppedGap bool
}

func (l *messageLog) getEndPosition() int64 { return l.first + int64(len(l.records)) }

// appendEvent runs on the socket's reader.
func (l *messageLog) appendEvent(event sdk.Event) {
	r := record{channel: event.Channel, payload: event.Payload}
	switch event.Kind {
	case sdk.MessageEvent:
	case sdk.UpEvent:
		r.kind = gapRecord
	case sdk.DownEvent:
		return
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.listeners) == 0 {
		return
	}
	r.count = l.bytes
	l.records = append(l.records, r)
	l.bytes += int64(len(r.channel) + len(r.payload))
	if l.getEndPosition() >= l.trimAt || l.bytes >= l.trimAtBytes {
		l.trimRecords()
	}
	switch {
	case l.idleCount == 0 || l.waking:
	case len(l.listeners) == 1:
		l.idleCount = 0
		l.listeners[0].wake()
	default:
		l.waking = true
		go l.wakeIdleListeners()
	}
}

// wakeIdleListeners has its own goroutine, so that the socket's reader keeps appending
// and listeners take whole batches instead of waking for each message.
func (l *messageLog) wakeIdleListeners() {
	l.mu.Lock()
	idle := slices.Clone(l.listeners[:l.idleCount])
	l.idleCount, l.waking = 0, false
	l.mu.Unlock()
	for _, s := range idle {
		s.wake()
	}
}

// trimRecords frees the records that no listener will read.
func (l *messageLog) trimRecords() {
	oldest := l.getEndPosition()
	for _, s := range l.listeners {
		l.dropOverflow(s)
		oldest = min(oldest, s.position)
	}
	n := int(oldest - l.first)
	clear(l.records[:n])
	if n < len(l.records) {
		l.records = l.records[n:]
	} else if l.records = l.records[:0]; cap(l.records) > 4*batchMessages || len(l.listeners) == 1 {
		l.records = nil // an idle topic keeps no memory from a burst
	}
	l.first = oldest
	l.trimAt, l.trimAtBytes = l.getEndPosition()+batchMessages, l.bytes+batchBytes
}

// dropOverflow moves s past the records that exceed its buffer limits.
func (l *messageLog) dropOverflow(s *Subscription) {
	end, before := l.getEndPosition(), s.dropped
	for ; s.position < end-1; s.position++ {
		r := &l.records[s.position-l.first]
		if end-s.position <= int64(s.buffer.BufferMessages) && l.bytes-r.count <= int64(s.buffer.BufferBytes) {
			break
		}
		if r.kind == gapRecord {
			s.droppedGap = true
		} else {
			s.dropped++
		}
	}
	if s.dropped > before {
		s.client.runtime.CountEvent("pubsub.dropped", s.dropped-before)
	}
}

// takeBatch appends the next records of s to batch. If there are none, s becomes idle
// and is woken for the next one, unless it has been removed.
func (l *messageLog) takeBatch(s *Subscription, batch []record) (_ []record, removed bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if s.index < 0 {
		return batch, true
	}
	if s.position == l.getEndPosition() {
		l.markIdle(s)
		if l.idleCount == len(l.listeners) {
			l.trimRecords()
		}
		return batch, false
	}
	l.dropOverflow(s)
	if s.dropped > s.reported {
		batch = append(batch, record{kind: overflowRecord, count: s.dropped - s.reported})
		s.reported = s.dropped
	}
	if s.droppedGap {
		batch = append(batch, record{kind: gapRecord})
		s.droppedGap = false
	}
	unread := l.records[s.position-l.first:]
	n := min(len(unread), batchMessages)
	for unread[n-1].count-unread[0].count > batchBytes {
		n /= 2
	}
	s.position += int64(n)
	return append(batch, unread[:n]...), false
}

// getDroppedCount returns how many messages s has lost, even while it is blocked.
func (l *messageLog) getDroppedCount(s *Subscription) int64 {
	l.mu.Lock()
	defer l.mu.Unlock()
	if s.index >= 0 {
		l.dropOverflow(s)
	}
	return s.dropped
}

func (l *messageLog) addListener(s *Subscription) {
	l.mu.Lock()
	defer l.mu.Unlock()
	s.index, s.position = len(l.listeners), l.getEndPosition()
	l.listeners = append(l.listeners, s)
	l.markIdle(s)
}

func (l *messageLog) removeListener(s *Subscription) (wasIdle, wasLast bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.dropOverflow(s)
	if wasIdle = s.index < l.idleCount; wasIdle {
		l.idleCount--
		l.swapListeners(s.index, l.idleCount)
	}
	n := len(l.listeners) - 1
	l.swapListeners(s.index, n)
	l.listeners[n], s.index = nil, -1
	l.listeners = l.listeners[:n]
	if l.idleCount == n && len(l.records) > 0 {
		l.trimRecords()
	}
	return wasIdle, n == 0
}

func (l *messageLog) markIdle(s *Subscription) {
	l.swapListeners(s.index, l.idleCount)
	l.idleCount++
}

func (l *messageLog) swapListeners(i, j int) {
	l.listeners[i], l.listeners[j] = l.listeners[j], l.listeners[i]
	l.listeners[i].index, l.listeners[j].index = i, j
}
