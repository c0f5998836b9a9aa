package tree

import (
	"cmp"
	"context"
	"errors"
	"iter"
	"strconv"
)

// maxBufferBytes bounds a watcher's unread changes. It equals the bound of the tree's history.
const maxBufferBytes = 32 << 20

// EventType is the type of an [Event].
type EventType int

// The types of event.
const (
	Created EventType = iota + 1
	Updated
	Deleted
	// Resync reports that changes were missed, because the watcher fell behind or the tree's history
	// was flushed or rewound. Read the watched nodes again. Later events continue from its revision.
	Resync
)

func (t EventType) String() string {
	if t < Created || t > Resync {
		return "EventType(" + strconv.Itoa(int(t)) + ")"
	}
	return [...]string{"created", "updated", "deleted", "resync"}[t-Created]
}

// Event is one change. Its Node is the node after the change. For Deleted it
// has no data, and the revision of the deletion as its version. For Resync it has
// only the watched path and the tree's revision.
type Event struct {
	Type EventType
	Node
}

// Watcher receives the changes to a path, in order. Its unread changes are bounded
// like the tree's history, and are replaced by a [Resync] event beyond that.
// Only Close may be called concurrently with its other methods.
type Watcher struct {
	reader *logReader
	scope  watchScope
	wakeup chan struct{}

	// Guarded by the reader's mutex.
	buffer      []change
	bufferBytes int
	needsResync bool
	closed      bool
}

type watchScope struct {
	path    string
	subtree bool
}

// Watch starts watching the node at path, which need not exist. The watcher receives
// every change made after Watch returns, so watch first and read afterwards.
// ctx bounds only the start. The caller must close the watcher.
func (t *Tree) Watch(ctx context.Context, path string, opts ...WatchOption) (_ *Watcher, err error) {
	defer wrapError(&err, "watch", path)
	if err := t.checkPath(path); err != nil {
		return nil, err
	}
	w := &Watcher{scope: watchScope{path: path}, wakeup: make(chan struct{}, 1)}
	for _, opt := range opts {
		opt(&w.scope)
	}
	if err := t.addWatcher(w); err != nil {
		return nil, err
	}
	if _, err := w.reader.readToEnd(ctx); err != nil {
		_ = w.Close()
		return nil, err
	}
	w.reader.mu.Lock()
	defer w.reader.mu.Unlock()
	w.resetBuffer(false) // these changes precede the watch
	return w, nil
}

// Next waits for the next event. It continues across lost connections, and fails only when
// ctx ends, access is denied, or the watcher or its factory is closed. After ctx has
// ended it can be called again, and nothing is lost.
func (w *Watcher) Next(ctx context.Context) (_ Event, err error) {
	defer wrapError(&err, "watch", w.scope.path)
	rt := w.reader.tree.client.runtime
	for {
		if err := cmp.Or(rt.CheckOpen(), ctx.Err()); err != nil {
			return Event{}, err
		}
		if event, err := w.takeEvent(ctx); event.Type != 0 || err != nil {
			return event, err
		}
		select {
		case <-w.wakeup:
		case <-ctx.Done():
		case <-rt.Context().Done():
		}
	}
}

// takeEvent returns the zero Event if there is none.
func (w *Watcher) takeEvent(ctx context.Context) (Event, error) {
	r := w.reader
	r.mu.Lock()
	defer r.mu.Unlock()
	if w.needsResync && !w.closed {
		r.mu.Unlock()
		_, _ = r.readToEnd(ctx) // if this fails, later events repeat what the caller is about to read
		r.mu.Lock()
	}
	switch {
	case w.closed:
		return Event{}, ErrWatcherClosed
	case w.needsResync:
		w.needsResync = false
		return Event{Type: Resync, Path: w.scope.path, Version: r.position.revision}, nil
	case len(w.buffer) == 0:
		return Event{}, r.err
	}
	next := w.buffer[0]
	w.buffer[0], w.buffer, w.bufferBytes = change{}, w.buffer[1:], w.bufferBytes-len(next.data)
	next.Data = []byte(next.data) // a copy for this watcher
	return next.Event, nil
}

// Events yields what Next returns. It stops after the first error, and without one
// when the watcher is closed.
func (w *Watcher) Events(ctx context.Context) iter.Seq2[Event, error] {
	return func(yield func(Event, error) bool) {
		for {
			event, err := w.Next(ctx)
			if errors.Is(err, ErrWatcherClosed) || !yield(event, err) || err != nil {
				return
			}
		}
	}
}

// Close ends the watch, and makes Next return [ErrWatcherClosed]. It may be called again.
func (w *Watcher) Close() error {
	w.reader.removeWatcher(w)
	return nil
}

// appendChange needs the reader's mutex.
func (w *Watcher) appendChange(c change) {
	w.buffer, w.bufferBytes = append(w.buffer, c), w.bufferBytes+len(c.data)
	if w.needsResync || len(w.buffer) > w.reader.tree.client.props.History || w.bufferBytes > maxBufferBytes {
		w.resetBuffer(true)
	}
	w.signalWakeup()
}

// resetBuffer needs the reader's mutex.
func (w *Watcher) resetBuffer(needsResync bool) {
	w.buffer, w.bufferBytes, w.needsResync = nil, 0, needsResync
	w.signalWakeup()
}

func (w *Watcher) signalWakeup() {
	select {
	case w.wakeup <- struct{}{}:
	default:
	}
}
