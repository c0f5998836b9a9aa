package chaos

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/rediboot/rediboot/modules/collections"
	"github.com/rediboot/rediboot/modules/latch"
	"github.com/rediboot/rediboot/modules/tree"
)

// WriteKind is an operation that stores data. The data shows how often each write was applied.
type WriteKind string

// The kinds of write.
const (
	// Commit appends the write's ID to a list in a map, in a transaction. A lost update overwrites an element.
	Commit WriteKind = "commit"
	// Put stores the ID as a key of a map. Applying it twice changes nothing, so only a loss shows.
	Put WriteKind = "put"
	// PutIfAbsent is a Put that reports false if it is applied twice.
	PutIfAbsent WriteKind = "put-if-absent"
	// CountDown lowers a latch that no other write uses.
	CountDown WriteKind = "count-down"
	// Create adds a sequential tree node whose name starts with the ID.
	Create WriteKind = "create"
)

// ListWriteKinds returns every kind.
func ListWriteKinds() []WriteKind { return []WriteKind{Commit, Put, PutIfAbsent, CountDown, Create} }

// Outcome is what the caller of a write was told.
type Outcome string

// The outcomes of a write.
const (
	Acknowledged Outcome = "acknowledged"
	// Unknown writes returned factory.ErrOutcomeUnknown.
	Unknown Outcome = "unknown"
	// Failed writes returned any other error, which promises that they were not applied.
	Failed Outcome = "failed"
	// Repeated writes were conditional, and found their own result already stored.
	Repeated Outcome = "repeated"
)

// Write is one call that has returned. Times count from the start of the run.
type Write struct {
	// ID is unique in the run.
	ID          string
	Worker      int
	Kind        WriteKind
	Dataset     int
	HashTag     string
	From, Until time.Duration
	Outcome     Outcome
	Error       string `json:",omitempty"`
}

func (w Write) String() string {
	text := fmt.Sprintf("worker %d's %s %s to {%s} from %.4fs to %.4fs (%s)",
		w.Worker, w.Kind, w.ID, w.HashTag, w.From.Seconds(), w.Until.Seconds(), w.Outcome)
	if w.Error != "" {
		text += ": " + w.Error
	}
	return text
}

const (
	initialLatchCount = 100
	// lengthKey holds the length of the list that commits append to. Every other key of that map is an index.
	lengthKey = "length"
)

var errRepeated = errors.New("the conditional write found its own result")

func formatDataset(dataset int) string { return fmt.Sprintf("dataset-%d.", dataset) }

func (w Write) getObjectName() string {
	return "{" + w.HashTag + "}" + formatDataset(w.Dataset) + string(w.Kind)
}

func (c *clients) getMap(w Write) *collections.Map[string, string] {
	return collections.NewMap[string, string](c.collections, w.getObjectName())
}

func (c *clients) getLatch(w Write) *latch.Latch { return c.latches.Latch(w.getObjectName() + w.ID) }
func (c *clients) getTree(w Write) *tree.Tree    { return c.trees.Tree(w.getObjectName()) }

func (c *clients) sendWrite(ctx context.Context, w Write) error {
	switch w.Kind {
	case Commit:
		return c.collections.Transact(ctx, func(ctx context.Context) error { return appendElement(ctx, c.getMap(w), w.ID) })
	case Put:
		return c.getMap(w).Put(ctx, w.ID, w.ID)
	case PutIfAbsent:
		return requireStored(c.getMap(w).PutIfAbsent(ctx, w.ID, w.ID))
	case CountDown:
		if err := requireStored(c.getLatch(w).TrySetCount(ctx, initialLatchCount)); err != nil {
			return err
		}
		return c.getLatch(w).CountDown(ctx)
	default:
		_, err := c.getTree(w).Create(ctx, "/"+w.ID+"_", nil, tree.Sequential())
		return err
	}
}

func requireStored(isStored bool, err error) error {
	if err == nil && !isStored {
		return errRepeated
	}
	return err
}

func appendElement(ctx context.Context, list *collections.Map[string, string], element string) error {
	text, err := list.Get(ctx, lengthKey)
	if err != nil && !errors.Is(err, collections.ErrNotFound) {
		return err
	}
	length, _ := strconv.Atoi(text) // 0 for a new list
	return list.PutAll(ctx, map[string]string{strconv.Itoa(length): element, lengthKey: strconv.Itoa(length + 1)})
}

// readApplyCounts returns how often the data of dataset shows each ID.
func (c *clients) readApplyCounts(ctx context.Context, dataset int, writes []Write) (map[string]int, error) {
	var mu sync.Mutex
	applyCounts := map[string]int{}
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(32)
	startRead := func(w Write) {
		group.Go(func() error {
			ids, err := c.readAppliedIDs(ctx, w)
			mu.Lock()
			defer mu.Unlock()
			for _, id := range ids {
				applyCounts[id]++
			}
			return err
		})
	}
	for _, tag := range listHashTags() {
		for _, kind := range []WriteKind{Commit, Put, PutIfAbsent, Create} {
			startRead(Write{Kind: kind, Dataset: dataset, HashTag: tag})
		}
	}
	for _, w := range writes {
		if w.Kind == CountDown {
			startRead(w)
		}
	}
	return applyCounts, group.Wait()
}

// readAppliedIDs returns an ID for each time that a write was applied to the object of w.
func (c *clients) readAppliedIDs(ctx context.Context, w Write) (ids []string, _ error) {
	switch w.Kind {
	case CountDown:
		count, err := c.getLatch(w).Count(ctx)
		for ; 0 < count && count < initialLatchCount; count++ { // a missing latch has the count 0
			ids = append(ids, w.ID)
		}
		return ids, err
	case Create:
		names, err := c.getTree(w).Children(ctx, "/")
		for _, name := range names {
			id, _, _ := strings.Cut(name, "_")
			ids = append(ids, id)
		}
		return ids, err
	default:
		isSeen := map[string]bool{lengthKey: true} // a scan can return a key twice
		for entry, err := range c.getMap(w).All(ctx) {
			if err != nil {
				return nil, err
			}
			if !isSeen[entry.Key] {
				ids, isSeen[entry.Key] = append(ids, entry.Value), true
			}
		}
		return ids, nil
	}
}
