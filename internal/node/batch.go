package node

import (
	"context"
	"time"

	"github.com/rediboot/rediboot/internal/resp"
)

// batch is the commands of one socket write. The mutex of its pipeline guards it, except where noted.
type batch struct {
	slots []slot
	// firstSlot saves a single command an allocation.
	firstSlot [1]slot
	// trailer is trailerCount encoded commands, which are written once after those of all callers.
	trailer      string
	trailerCount int
	blockTimeout time.Duration
	size         int
	callerCount  int
	deadline     time.Time
	// sendTime is set when the writer encodes the batch. From then on only the reader uses slots and readIndex.
	sendTime  time.Time
	readIndex int

	// done is closed by complete. Then the first answeredCount slots have replies, and err is the result of the others.
	done          chan struct{}
	isDone        bool
	answeredCount int
	err           error
}

// slot is one command of a batch. args belong to the caller, and are cleared when it leaves or they are encoded.
type slot struct {
	args   []any
	isSent bool
	reply  resp.Reply
}

func (b *batch) isSent() bool { return !b.sendTime.IsZero() }

func (b *batch) hasCallers() bool { return b.callerCount > 0 && !b.isDone }

// encode appends the commands whose callers are still waiting, and then the trailer.
func (b *batch) encode(buffer []byte) []byte {
	for i := range b.slots {
		if s := &b.slots[i]; s.args != nil {
			buffer = resp.AppendCommand(buffer, s.args)
			s.args, s.isSent = nil, true
		}
	}
	for range b.trailerCount {
		b.slots = append(b.slots, slot{isSent: true})
	}
	return append(buffer, b.trailer...)
}

// readReplies reads the missing replies. It can be repeated after an error.
func (b *batch) readReplies(reader *resp.Reader) (err error) {
	for ; b.readIndex < len(b.slots); b.readIndex++ {
		if s := &b.slots[b.readIndex]; s.isSent {
			if s.reply, err = reader.Read(); err != nil {
				return err
			}
		}
	}
	return nil
}

func (b *batch) getMeanReplySize() int {
	size := 0
	for i := range b.slots {
		size += len(b.slots[i].reply.Text)
	}
	return size / len(b.slots)
}

// wait reports whether b completed before ctx ended.
func (b *batch) wait(ctx context.Context) bool {
	select {
	case <-b.done:
		return true
	case <-ctx.Done():
		return false
	}
}

// complete wakes the callers. Only its first call has an effect.
func (b *batch) complete(answeredCount int, err error) {
	if !b.isDone {
		b.isDone, b.answeredCount, b.err = true, answeredCount, err
		close(b.done)
	}
}
