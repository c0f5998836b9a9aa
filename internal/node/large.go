package node

import (
	"sync/atomic"

	"github.com/cespare/xxhash/v2"
)

// minLargeReplySize is the size from which a reply noticeably delays the replies behind it.
const minLargeReplySize = 64 << 10

// largeReplySet holds the commands whose last reply was large. It is a hint: a collision drops a command.
type largeReplySet struct {
	hashes atomic.Pointer[[4096]atomic.Uint64] // nil until the first large reply
}

func (s *largeReplySet) contains(args []any) bool {
	hashes := s.hashes.Load()
	if hashes == nil {
		return false
	}
	hash := hashArgs(args)
	return hashes[hash%uint64(len(hashes))].Load() == hash
}

// record adds or removes the command with the given arguments, by the size of its reply.
func (s *largeReplySet) record(args []any, replySize int) {
	isLarge := replySize >= minLargeReplySize
	if s.hashes.Load() == nil {
		if !isLarge {
			return
		}
		s.hashes.CompareAndSwap(nil, new([4096]atomic.Uint64))
	}
	hashes, hash := s.hashes.Load(), hashArgs(args)
	if entry := &hashes[hash%uint64(len(hashes))]; isLarge {
		entry.Store(hash)
	} else if entry.Load() == hash {
		entry.Store(0)
	}
}

// hashArgs hashes the string arguments, which hold the command name, the keys and the fields.
func hashArgs(args []any) uint64 {
	hash := uint64(1)
	for _, arg := range args {
		switch arg := arg.(type) {
		case string:
			hash = 31*hash + xxhash.Sum64String(arg)
		case *string:
			hash = 31*hash + xxhash.Sum64String(*arg)
		}
	}
	return hash
}
