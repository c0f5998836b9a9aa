package tree

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/rediboot/rediboot/factory"
	"github.com/rediboot/rediboot/sdk"
)

// maxPendingHeaders bounds the published headers that a reader keeps while it reads the log.
const maxPendingHeaders = 1024

// logReader reads one tree's log for all of a client's watchers, so the load on the server does
// not grow with their number. Writers publish the header of each change, which lets the
// reader pass changes to unwatched paths without reading them.
type logReader struct {
	tree   *Tree
	cancel context.CancelFunc

	mu       sync.Mutex
	watchers map[watchScope]map[*Watcher]struct{}
	position logPosition
	headers  []change // published, and beyond position
	err      error    // why the log cannot be read, if retries will not help
}

// logPosition is the number of changes that were read, and the revision of the last.
type logPosition struct{ changeCount, revision int64 }

// change is one entry of the log. Its Event has no Data, since watchers share it.
type change struct {
	Event
	previousRevision int64
	data             string
}

// parseChange parses "kind previous version created session path", optionally followed by a line feed and data.
func parseChange(text string) (change, error) {
	header, data, _ := strings.Cut(text, "\n")
	fields := strings.SplitN(strings.Clone(header), " ", 6) // the clone keeps an Event from retaining data
	if len(fields) != 6 || len(fields[0]) != 1 || !strings.Contains("cud", fields[0]) {
		return change{}, sdk.WithErrorKind(fmt.Errorf("malformed log entry %.80q", header), factory.ErrWrongType)
	}
	previous, previousErr := strconv.ParseInt(fields[1], 10, 64)
	node, nodeErr := parseNode(fields[5], strings.Join(fields[2:5], " "), nil)
	if err := errors.Join(previousErr, nodeErr); err != nil {
		return change{}, sdk.WithErrorKind(err, factory.ErrWrongType)
	}
	return change{Event{Created + EventType(strings.Index("cud", fields[0])), node}, previous, data}, nil
}

// addWatcher adds w to the tree's reader, and starts that if w is its first watcher.
func (t *Tree) addWatcher(w *Watcher) error {
	c := t.client
	c.mu.Lock()
	defer c.mu.Unlock()
	r := c.logReaders[t.name]
	if r == nil {
		ctx, cancel := context.WithCancel(c.runtime.Context())
		r = &logReader{tree: t, cancel: cancel, watchers: map[watchScope]map[*Watcher]struct{}{}, position: logPosition{-1, -1}}
		if err := c.runtime.StartTask(func(context.Context) { r.followLog(ctx) }); err != nil {
			return err
		}
		c.logReaders[t.name] = r
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.watchers[w.scope] == nil {
		r.watchers[w.scope] = map[*Watcher]struct{}{}
	}
	w.reader, r.watchers[w.scope][w] = r, struct{}{}
	return nil
}

// removeWatcher closes w, and stops the reader if w was its last watcher.
func (r *logReader) removeWatcher(w *Watcher) {
	c := r.tree.client
	c.mu.Lock()
	defer c.mu.Unlock()
	r.mu.Lock()
	defer r.mu.Unlock()
	if w.closed {
		return
	}
	w.closed = true
	w.resetBuffer(false)
	if delete(r.watchers[w.scope], w); len(r.watchers[w.scope]) == 0 {
		delete(r.watchers, w.scope)
	}
	if len(r.watchers) == 0 {
		r.cancel()
		delete(c.logReaders, r.tree.name)
	}
}

// followLog reads the log on each relevant message, when a session is due to expire and on a timer, until ctx ends.
func (r *logReader) followLog(ctx context.Context) {
	rt := r.tree.client.runtime
	// The queue is not named after the tree: a stopped reader may still be in that one, with its own OnEvent.
	options := sdk.WaitOptions{Queue: sdk.NewID(), Channel: r.tree.keys.channel, OnEvent: r.handleEvent}
	for attempt := range rt.Attempts(ctx) {
		err := rt.WaitUntil(ctx, options, func(ctx context.Context) (sdk.Attempt, error) {
			nextExpiry, err := r.readToEnd(ctx)
			return sdk.Attempt{RetryAfter: nextExpiry}, err
		})
		if errors.Is(err, factory.ErrDenied) || errors.Is(err, factory.ErrWrongType) {
			r.mu.Lock()
			r.err = err
			r.forEachWatcher((*Watcher).signalWakeup)
			r.mu.Unlock()
		} else if attempt == 0 && ctx.Err() == nil {
			rt.Logger().Warn("tree: watchers cannot read changes, and keep trying", "tree", r.tree.name, "error", err)
		}
	}
}

// handleEvent reports whether a message calls for a read. The message is a changed path,
// empty if any path may have changed, or else the headers of changes, one per line.
func (r *logReader) handleEvent(event sdk.Event) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	if event.Payload == "" || event.Payload[0] == '/' {
		return event.Payload == "" || r.isWatched(event.Payload)
	}
	for line := range strings.SplitSeq(event.Payload, "\n") {
		if header, err := parseChange(line); err == nil && len(r.headers) < maxPendingHeaders {
			r.headers = append(r.headers, header)
			r.skipUnwatchedChanges()
		}
	}
	return false
}

// skipUnwatchedChanges advances the position over the published changes that no watcher needs.
func (r *logReader) skipUnwatchedChanges() {
	for ; len(r.headers) > 0; r.headers = r.headers[1:] {
		switch header := r.headers[0]; {
		case header.Version <= r.position.revision: // already read
		// Databases share channels, and the first change of every tree follows revision 0.
		case header.previousRevision != r.position.revision || r.position.revision == 0 || r.isWatched(header.Path):
			return
		default:
			r.position = logPosition{r.position.changeCount + 1, header.Version}
		}
	}
}

// readToEnd delivers the changes made so far, and makes the server remove expired sessions' nodes.
// It returns the time until the next session may expire, or a negative one. Calls may overlap.
func (r *logReader) readToEnd(ctx context.Context) (nextExpiry time.Duration, _ error) {
	for {
		r.mu.Lock()
		start := r.position
		r.mu.Unlock()
		reply, err := r.tree.runScript(ctx, pollScript, start.changeCount)
		if err != nil {
			return 0, err
		}
		var numbers [3]int64
		for i := range numbers {
			numbers[i], _ = strconv.ParseInt(reply[i], 10, 64)
		}
		end, nextExpiry := logPosition{numbers[0], numbers[1]}, time.Duration(min(numbers[2], 1<<31))*time.Millisecond
		changes := make([]change, len(reply)-len(numbers))
		for i := range changes {
			if changes[i], err = parseChange(reply[len(numbers)+i]); err != nil {
				return 0, err
			}
		}
		if r.applyChanges(start, end, changes) && nextExpiry != 0 {
			return nextExpiry, nil
		}
	}
}

// applyChanges delivers the changes that were read from start, and reports whether the reader has reached end.
func (r *logReader) applyChanges(start, end logPosition, changes []change) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	defer r.skipUnwatchedChanges()
	r.err = nil
	// Each change names the one before it, which detects a different history of any length.
	if start != end && (len(changes) == 0 || changes[0].previousRevision != start.revision) {
		if r.position != start {
			return false
		}
		r.position, r.headers = end, nil
		r.forEachWatcher(func(w *Watcher) { w.resetBuffer(true) })
		return true
	}
	for _, c := range changes {
		if c.previousRevision == r.position.revision { // otherwise it has been skipped, or read by another call
			r.position = logPosition{r.position.changeCount + 1, c.Version}
			for _, w := range r.listWatchers(c.Path) {
				w.appendChange(c)
			}
		}
	}
	return start.changeCount+int64(len(changes)) == end.changeCount
}

// listWatchers returns the watchers of path, and the subtree watchers of its ancestors.
func (r *logReader) listWatchers(path string) []*Watcher {
	watchers := slices.Collect(maps.Keys(r.watchers[watchScope{path, false}]))
	for ancestor := path; ; ancestor = ancestor[:max(strings.LastIndexByte(ancestor, '/'), len(root))] {
		if watchers = slices.AppendSeq(watchers, maps.Keys(r.watchers[watchScope{ancestor, true}])); len(ancestor) <= len(root) {
			return watchers
		}
	}
}

func (r *logReader) isWatched(path string) bool { return len(r.listWatchers(path)) > 0 }

func (r *logReader) forEachWatcher(visit func(*Watcher)) {
	for _, watchers := range r.watchers {
		for w := range watchers {
			visit(w)
		}
	}
}
