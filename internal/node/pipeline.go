package node

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/rediboot/rediboot/internal/rediserr"
	"github.com/rediboot/rediboot/internal/resp"
	"github.com/rediboot/rediboot/pool"
)

const (
	// These limit one batch, unless its first call is larger.
	maxBatchSize        = 256 << 10
	maxBatchCommands    = 256
	maxAckBatchCommands = 1024
	// These limit the commands that are written and not answered.
	maxInFlightSize     = 4 << 20
	maxInFlightCommands = 2048
	// maxInFlightReplySize limits the expected size of their replies, which the server holds in memory.
	maxInFlightReplySize = 8 << 20
	// initialReplySize keeps the first batches small, while reply sizes are unknown.
	initialReplySize = 256 << 10

	// As in Nagle's algorithm, a batch below minUndelayedCommands grows until a reply arrives, which saves system calls.
	// That costs up to a round trip, so a server beyond maxLocalRoundTrip first gets maxRemoteBatchCount batches.
	minUndelayedCommands = 32
	maxLocalRoundTrip    = 200 * time.Microsecond
	maxRemoteBatchCount  = 32
)

// pipeline multiplexes calls on one full-duplex connection, which it borrows from the pool while it has work.
//
// A call joins the last unsent batch and waits for that batch. One writer sends batches, and one reader
// matches replies to them in order. Each of the two is a goroutine that ends when it has no work, or a
// caller that found the pipeline idle.
type pipeline struct {
	node *Node
	// isSerial allows one batch in flight. The server reads nothing behind a WAIT, so the next batch grows here instead.
	isSerial bool

	mu                             sync.Mutex
	unsent, inFlight               []*batch
	inFlightSize, inFlightCommands int
	// replySize estimates the size of a reply, and batchLength the commands of a batch. Both rise at once and fall slowly.
	replySize, batchLength int
	isWriting, isReading   bool

	// socket is nil while no connection is borrowed. socketErr is why it broke.
	socket    *socket
	socketErr error
	lease     pool.Lease[*conn]
	// generation is that of the node's pools when the connection was borrowed.
	generation uint64
	// progressTime is when the last batch was answered, or the first one in flight was written.
	progressTime time.Time

	// timer calls expireBatches at timerDeadline, which is zero while it is stopped.
	timer         *time.Timer
	timerDeadline time.Time
	// drained is set by close, and closed when no work is left.
	drained   chan struct{}
	isDrained bool

	// Only the writer uses writeBuffer, and only the reader uses reader.
	writeBuffer []byte
	reader      resp.Reader
}

// send queues cmds and waits until their batch is complete. They are at b.slots[index:].
func (p *pipeline) send(ctx context.Context, cmds []redis.Cmder, size int, options *SendOptions) (b *batch, index int, err error) {
	p.mu.Lock()
	if p.drained != nil {
		p.mu.Unlock()
		return nil, 0, rediserr.ErrClosed
	}
	b, index = p.enqueueCall(cmds, size, options)
	if p.socket == nil && !p.isWriting {
		p.sendInline(ctx, b)
	}
	p.schedule()
	isDone := b.isDone
	p.mu.Unlock()

	if !isDone && !b.wait(ctx) {
		err = p.cancelCall(b, index, len(cmds), ctx.Err())
	}
	return b, index, err
}

func (p *pipeline) enqueueCall(cmds []redis.Cmder, size int, options *SendOptions) (b *batch, index int) {
	trailer := make([]byte, 0, 96)
	for _, cmd := range options.Trailer {
		trailer = resp.AppendCommand(trailer, cmd.Args())
	}
	startTime := options.StartTime
	if startTime.IsZero() {
		startTime = time.Now()
	}
	b = p.getOpenBatch(len(cmds), size, startTime.Add(p.node.getCallTimeout(options)), trailer)
	index = len(b.slots)
	for _, cmd := range cmds {
		b.slots = append(b.slots, slot{args: cmd.Args()})
	}
	b.size, b.callerCount = b.size+size, b.callerCount+1
	b.trailerCount, b.blockTimeout = len(options.Trailer), options.BlockTimeout
	return b, index
}

// getOpenBatch returns an unsent batch with room for a call.
func (p *pipeline) getOpenBatch(commandCount, size int, deadline time.Time, trailer []byte) *batch {
	maxCommands := min(p.getCommandLimit()/2, maxBatchCommands)
	if p.isSerial {
		maxCommands = maxAckBatchCommands
	}
	// A batch has one deadline, so it takes only calls whose own deadlines are close to it.
	tolerance := p.node.timeout / 64
	for _, b := range slices.Backward(p.unsent) {
		if b.trailer != string(trailer) {
			continue
		}
		delay := b.deadline.Sub(deadline)
		if len(b.slots)+commandCount <= maxCommands && b.size+size <= maxBatchSize && 0 <= delay && delay <= 2*tolerance {
			return b
		}
		break
	}
	b := &batch{trailer: string(trailer), deadline: deadline.Add(tolerance), done: make(chan struct{})}
	if b.slots = b.firstSlot[:0]; p.socket != nil || commandCount > 1 {
		b.slots = make([]slot, 0, max(commandCount, p.batchLength))
	}
	p.unsent = append(p.unsent, b)
	p.setTimer(b.deadline)
	return b
}

// getCommandLimit returns how many commands may be in flight.
func (p *pipeline) getCommandLimit() int {
	return min(max(maxInFlightReplySize/(p.replySize+1), 1), maxInFlightCommands)
}

// cancelCall removes a call whose context ended with cause, and returns its error. It returns nil if b is complete.
func (p *pipeline) cancelCall(b *batch, index, commandCount int, cause error) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if b.isDone {
		return nil
	}
	defer p.schedule()
	if b.callerCount--; b.isSent() {
		return &rediserr.Transport{Addr: p.node.Addr(), Sent: true, Cause: cause}
	}
	clear(b.slots[index : index+commandCount])
	if b.callerCount == 0 {
		p.unsent = slices.DeleteFunc(p.unsent, func(other *batch) bool { return other == b })
	}
	return cause
}

// schedule follows every change of state. It returns a connection that is not needed, and starts the goroutines that are.
func (p *pipeline) schedule() {
	if p.drained != nil && len(p.inFlight) > 0 && !slices.ContainsFunc(p.inFlight, (*batch).hasCallers) {
		p.breakConn(rediserr.ErrClosed) // shutdown does not wait for replies that nobody reads
	}
	if p.socket != nil && !p.isWriting && !p.isReading {
		if p.socketErr != nil {
			p.failInFlight()
		}
		if len(p.inFlight) == 0 && !p.canWrite() {
			p.releaseConn()
		}
	}
	if !p.isReading && len(p.inFlight) > 0 && p.socketErr == nil {
		p.isReading = true
		go p.runReader()
	}
	if !p.isWriting && (p.socket == nil && len(p.unsent) > 0 || p.canWrite()) {
		p.isWriting = true
		go p.runWriter()
	}
	if p.drained != nil && !p.isDrained && p.socket == nil && len(p.unsent) == 0 { // closing the pool ends a pending dial
		p.isDrained = true
		if p.timer != nil {
			p.timer.Stop()
		}
		close(p.drained)
	}
}

// canWrite reports whether the first unsent batch can be written to the present connection.
func (p *pipeline) canWrite() bool {
	switch {
	case len(p.unsent) == 0 || p.socket == nil || p.socketErr != nil:
		return false
	case p.generation != p.node.generation.Load() || p.node.pool.HasWaiters():
		return false // under steady load the connection would otherwise never return to the pool
	case len(p.inFlight) == 0:
		return true
	}
	next := p.unsent[0]
	maxBatchCount := maxRemoteBatchCount
	if p.node.MinRoundTrip() < maxLocalRoundTrip {
		maxBatchCount = 1
	}
	return !p.isSerial && (len(p.inFlight) < maxBatchCount || len(next.slots) >= minUndelayedCommands) &&
		p.inFlightSize+next.size <= maxInFlightSize && p.inFlightCommands+len(next.slots) <= p.getCommandLimit()
}

// close refuses new calls. The returned channel is closed when the accepted ones are complete. Call it once.
func (p *pipeline) close() <-chan struct{} {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.drained = make(chan struct{})
	p.schedule()
	return p.drained
}
