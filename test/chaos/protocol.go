package chaos

import "time"

// workerVariable is the environment variable that holds a worker's workerConfig.
const workerVariable = "REDIBOOT_CHAOS_WORKER"

type workerConfig struct {
	ID         int
	Properties map[string]string
	// Addrs lists all data nodes and sentinels.
	Addrs          []string
	Lease          time.Duration
	Dataset        int
	Seed           uint64
	UseBrokenMutex bool
	// StartTime is the start of the run, by readClock.
	StartTime time.Duration
}

func (c *workerConfig) getElapsed() time.Duration { return readClock() - c.StartTime }

// workerCommand is a line on a worker's standard input.
type workerCommand struct {
	Action action
	// UnreachableAddrs is for setPartition. If it is empty, the partition ends.
	UnreachableAddrs []string `json:",omitempty"`
	HoldMode         holdMode
	Dataset          int
	// Timeout is for shutDown.
	Timeout time.Duration
}

type action int

const (
	setPartition action = iota
	setHoldMode
	setDataset
	// stopWorkload is answered with IsIdle once the worker holds and waits for nothing.
	stopWorkload
	// shutDown closes the factory while the holders still work, and then exits.
	shutDown
)

// holdMode says how long workers keep what they acquire. It also applies to present holds.
type holdMode int32

const (
	shortHolds holdMode = iota
	// mixedHolds adds some holds that need renewals.
	mixedHolds
	// unlimitedHolds last until they are lost or the mode changes.
	unlimitedHolds
)

// workerEvent is a line on a worker's standard output. A hold has one when it
// begins, one whenever its deadline moves, and a last one before it is released.
type workerEvent struct {
	Hold      *Hold  `json:",omitempty"`
	HoldID    int64  `json:",omitempty"`
	Write     *Write `json:",omitempty"`
	Violation string `json:",omitempty"`
	Log       string `json:",omitempty"`
	IsIdle    bool   `json:",omitempty"`
}
