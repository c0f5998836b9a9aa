package node

import (
	"context"
	"errors"
	"os"
	"slices"
	"time"

	"github.com/rediboot/rediboot/pool"
)

// maxInlineSize fits in the send buffer of an idle socket, so that a caller's own write cannot block.
const maxInlineSize = 4 << 10

// Except for runWriter and runReader, the methods in this file are called with p.mu held. They release it during I/O.

// sendInline makes the caller of an idle pipeline its writer and then its reader, which saves two goroutine switches.
// It leaves to the goroutines whatever ctx could not interrupt.
func (p *pipeline) sendInline(ctx context.Context, b *batch) {
	p.isWriting = true
	generation := p.node.generation.Load()
	p.mu.Unlock()
	lease, isBorrowed := p.node.pool.TryAcquire(ctx)
	p.mu.Lock()
	if isBorrowed {
		p.attachConn(lease, generation)
	}
	if !isBorrowed || b.isDone || p.unsent[0] != b || b.size > maxInlineSize || !p.socket.isSystemSocket() {
		p.isWriting = false
		return
	}
	p.isReading = true
	p.writeBatch()
	p.isWriting = false
	if p.socketErr == nil {
		p.schedule()
		p.readBatch(ctx)
	}
	p.isReading = false
}

func (p *pipeline) runWriter() {
	p.mu.Lock()
	defer p.mu.Unlock()
	// The first batch is written even if others wait for the pool, or a contended pipeline would never advance.
	if p.socket == nil && p.acquireConn() && len(p.unsent) > 0 {
		p.writeBatch()
	}
	for p.canWrite() {
		p.writeBatch()
	}
	p.isWriting = false
	p.schedule()
}

func (p *pipeline) runReader() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for len(p.inFlight) > 0 && p.socketErr == nil {
		p.schedule() // the last batch may have freed capacity
		p.readBatch(context.Background())
	}
	p.isReading = false
	p.schedule()
}

// acquireConn waits for a pooled connection. Its failure is the result of the batches that waited from the start.
func (p *pipeline) acquireConn() bool {
	n := p.node
	waiting, generation := slices.Clone(p.unsent), n.generation.Load()
	p.mu.Unlock()
	n.health.startedCount.Add(1)
	lease, err := n.pool.Acquire(context.Background())
	n.health.endedCount.Add(1)
	p.mu.Lock()
	if err == nil {
		p.attachConn(lease, generation)
		return true
	}
	for _, b := range waiting {
		b.complete(0, err)
	}
	p.unsent = slices.DeleteFunc(p.unsent, func(b *batch) bool { return b.isDone })
	return false
}

func (p *pipeline) attachConn(lease pool.Lease[*conn], generation uint64) {
	p.lease, p.generation, p.socket = lease, generation, lease.Conn().socket
	p.socket.clearDeadlines()
	p.reader.Reset(p.socket)
}

func (p *pipeline) releaseConn() {
	if p.socketErr != nil || p.reader.Buffered() > 0 { // unrequested bytes would be taken for later replies
		p.lease.Destroy()
	} else {
		p.lease.Release()
	}
	p.socket, p.socketErr = nil, nil
}

// writeBatch encodes and writes the first unsent batch. Its callers are blocked, so their arguments are valid.
func (p *pipeline) writeBatch() {
	b := p.unsent[0]
	p.unsent = slices.Delete(p.unsent, 0, 1)
	buffer := b.encode(p.writeBuffer[:0])
	if cap(buffer) <= 2*maxBatchSize {
		p.writeBuffer = buffer
	}
	b.sendTime = time.Now()
	if len(p.inFlight) == 0 {
		p.progressTime = b.sendTime
	}
	p.inFlight = append(p.inFlight, b)
	p.inFlightSize, p.inFlightCommands = p.inFlightSize+b.size, p.inFlightCommands+len(b.slots)
	p.batchLength = max(len(b.slots), p.batchLength*3/4)
	p.node.health.startedCount.Add(1)
	p.schedule() // a peer may stop reading until its replies are read

	p.mu.Unlock()
	writtenSize, err := p.socket.Write(buffer)
	p.mu.Lock()
	if err != nil {
		p.breakConn(err)
		if writtenSize == 0 {
			b.complete(0, p.node.newTransportError(p.socketErr, false))
		}
	}
}

// readBatch reads the replies of the first batch in flight and completes it. It returns early if ctx ends.
func (p *pipeline) readBatch(ctx context.Context) {
	n, b := p.node, p.inFlight[0]
	p.mu.Unlock()
	isInterrupted, err := p.socket.runInterruptibleRead(ctx, func() error { return b.readReplies(&p.reader) })
	if err != nil {
		p.mu.Lock()
		if !isInterrupted || !errors.Is(err, os.ErrDeadlineExceeded) {
			p.breakConn(err)
		}
		return
	}
	now, replySize := time.Now(), b.getMeanReplySize()
	n.recordSuccess()
	n.health.recordRoundTrip(now.Sub(b.sendTime))
	n.health.endedCount.Add(1)
	if n.config.OnBatch != nil {
		n.config.OnBatch(n.Addr(), len(b.slots), now.Sub(b.sendTime))
	}

	p.mu.Lock()
	p.inFlight = slices.Delete(p.inFlight, 0, 1)
	p.inFlightSize, p.inFlightCommands = p.inFlightSize-b.size, p.inFlightCommands-len(b.slots)
	p.progressTime, p.replySize = now, max(replySize, p.replySize-p.replySize/8)
	b.complete(len(b.slots), nil)
}

// breakConn closes the socket, which ends the writer and the reader. schedule then fails the batches in flight.
func (p *pipeline) breakConn(cause error) {
	if p.socketErr == nil {
		p.socketErr = cause
		p.socket.abort()
	}
}

func (p *pipeline) failInFlight() {
	err := p.node.recordFailure(p.socketErr, true)
	for _, b := range p.inFlight {
		b.complete(b.readIndex, err)
		p.node.health.endedCount.Add(1)
	}
	p.inFlight, p.inFlightSize, p.inFlightCommands = nil, 0, 0
}
