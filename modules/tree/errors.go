package tree

import "errors"

// Errors for errors.Is. Failures of the connection are the kinds of package factory.
var (
	// ErrNoNode means that the node, or the parent of a node to create, does not exist.
	ErrNoNode = errors.New("no such node")
	// ErrNodeExists means that the path to create already exists.
	ErrNodeExists = errors.New("node exists")
	// ErrBadVersion means that the node was changed, or deleted and created again, since it was read.
	ErrBadVersion = errors.New("node has another version")
	// ErrNotEmpty means that the node to delete has children.
	ErrNotEmpty = errors.New("node has children")
	// ErrEphemeralParent means that the node to create would be below an ephemeral one.
	ErrEphemeralParent = errors.New("an ephemeral node cannot have children")
	// ErrBadPath means that a path is malformed, too long or too deep.
	ErrBadPath = errors.New("bad path")
	// ErrTooLarge means that data is longer than MaxDataSize.
	ErrTooLarge = errors.New("data is too large")
	// ErrSessionExpired means that a session was not renewed in time, or that the server lost it.
	ErrSessionExpired = errors.New("session expired")
	// ErrSessionClosed means that a session was closed by its owner.
	ErrSessionClosed = errors.New("session closed")
	// ErrWatcherClosed means that a watcher was closed by its owner.
	ErrWatcherClosed = errors.New("watcher closed")
)
