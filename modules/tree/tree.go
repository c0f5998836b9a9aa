package tree

import (
	"context"
	"errors"
	"fmt"

	"github.com/rediboot/rediboot/sdk"
)

// pageSize is the most children that one call to Redis lists.
const pageSize = 1000

// Tree is a handle on one named tree. It is cheap, and safe for concurrent use.
type Tree struct {
	client *Client
	name   string
	keys   layout
	policy *writePolicy
	err    error // an invalid name or option, which every call returns
}

// Tree returns the tree with the given name. Its root, "/", always exists.
func (c *Client) Tree(name string) *Tree {
	key, err := c.runtime.BuildKey(name)
	return &Tree{client: c, name: name, keys: newLayout(c.runtime, key), policy: c.getPolicy(c.props.Replicas), err: err}
}

// WithReplicas returns a handle on the same tree whose writes and sessions need the acknowledgement
// of count replicas, in place of redis.tree.replicas. A count of -1 means every required replica.
func (t *Tree) WithReplicas(count int) *Tree {
	clone := *t
	clone.policy, clone.err = t.client.getPolicy(count), errors.Join(t.err, checkReplicaCount(count))
	return &clone
}

// Name returns the tree's name.
func (t *Tree) Name() string { return t.name }

// Exists reports whether there is a node at path.
func (t *Tree) Exists(ctx context.Context, path string) (bool, error) {
	_, err := t.readNode(ctx, "exists", path, false)
	if errors.Is(err, ErrNoNode) {
		return false, nil
	}
	return err == nil, err
}

// Get returns the node at path, or [ErrNoNode].
func (t *Tree) Get(ctx context.Context, path string) (Node, error) {
	return t.readNode(ctx, "get", path, true)
}

func (t *Tree) readNode(ctx context.Context, verb, path string, withData bool) (_ Node, err error) {
	defer wrapError(&err, verb, path)
	if err := t.checkPath(path); err != nil {
		return Node{}, err
	}
	args := append(make([]any, 0, 4), "hmget", t.keys.nodes, "s"+path)
	if withData {
		args = append(args, "d"+path)
	}

	// A persistent node needs no script.
	values, err := t.client.runtime.RunCommand(ctx, sdk.Command{Key: t.keys.nodes, Args: args, Mode: sdk.ReadOnly}).Slice()
	if err != nil {
		return Node{}, err
	}
	stat, found := values[0].(string)
	switch {
	case !found && path == root:
		return Node{Path: root, Data: []byte{}}, nil
	case !found:
		return Node{}, ErrNoNode
	}
	var data string
	if withData {
		data, _ = values[1].(string)
	}
	node, err := parseNode(path, stat, []byte(data))
	if err != nil || !node.Ephemeral() {
		return node, err
	}

	fields, err := t.runScript(ctx, getScript, args[2:]...)
	if err != nil {
		return Node{}, err
	}
	return parseNode(path, fields[0], []byte(fields[1]))
}

// Children returns the names of a node's children, sorted by their bytes, or [ErrNoNode].
//
// Up to 1,000 children are read in one atomic step. A longer list is read in pages,
// and holds every child that existed throughout the call, once.
func (t *Tree) Children(ctx context.Context, path string) (_ []string, err error) {
	defer wrapError(&err, "list", path)
	if err := t.checkPath(path); err != nil {
		return nil, err
	}
	names, after := []string{}, ""
	for {
		page, err := t.runScript(ctx, childrenScript, path, after, pageSize+1)
		if err != nil {
			return nil, err
		}
		if names = append(names, page...); len(page) <= pageSize {
			return names, nil
		}
		after = page[len(page)-1]
	}
}

// Create makes a node and returns its path, which differs from the given one only
// with [Sequential]. It fails with [ErrNodeExists], with [ErrNoNode] if the parent is
// missing, or with [ErrEphemeralParent].
func (t *Tree) Create(ctx context.Context, path string, data []byte, opts ...CreateOption) (_ string, err error) {
	ctx, done := t.client.runtime.ObserveOperation(ctx, "tree.create")
	defer func() { done(err) }()
	defer wrapError(&err, "create", path)

	var options createOptions
	for _, opt := range opts {
		opt(&options)
	}
	fullPath, flags := path, ""
	if options.sequential {
		fullPath, flags = path+sequenceSample, "s"
	}
	if options.parents {
		flags += "p"
	}
	if err := errors.Join(t.checkPath(fullPath), checkData(data)); err != nil {
		return "", err
	}
	if fullPath == root {
		return "", ErrNodeExists
	}
	if options.ephemeral {
		return t.createEphemeral(ctx, path, string(data), flags)
	}
	results, err := t.runScript(ctx, createScript, path, string(data), flags)
	if err != nil {
		return "", err
	}
	return results[0], nil
}

// MakePath creates the node at path and its ancestors, empty and persistent, where they are missing.
func (t *Tree) MakePath(ctx context.Context, path string) error {
	if _, err := t.Create(ctx, path, nil, MakeParents()); !errors.Is(err, ErrNodeExists) {
		return err
	}
	return nil
}

// Set replaces a node's data if it still has the given version, and returns the node
// as it is now. It fails with [ErrBadVersion] or [ErrNoNode]. See also [AnyVersion].
func (t *Tree) Set(ctx context.Context, path string, data []byte, version int64) (_ Node, err error) {
	ctx, done := t.client.runtime.ObserveOperation(ctx, "tree.set")
	defer func() { done(err) }()
	defer wrapError(&err, "set", path)

	if err := errors.Join(t.checkPath(path), checkData(data)); err != nil {
		return Node{}, err
	}
	// A copy, because a cancelled call may still be sent after it returns.
	text := string(data)
	results, err := t.runScript(ctx, setScript, path, text, version)
	if err != nil {
		return Node{}, err
	}
	return parseNode(path, results[0], []byte(text))
}

// Delete removes a node if it still has the given version. It fails with
// [ErrBadVersion], [ErrNoNode] or [ErrNotEmpty]. See also [AnyVersion].
func (t *Tree) Delete(ctx context.Context, path string, version int64) (err error) {
	ctx, done := t.client.runtime.ObserveOperation(ctx, "tree.delete")
	defer func() { done(err) }()
	defer wrapError(&err, "delete", path)

	if err := t.checkPath(path); err != nil {
		return err
	}
	if path == root {
		return fmt.Errorf("%w: the root cannot be deleted", ErrBadPath)
	}
	_, err = t.runScript(ctx, deleteScript, path, version)
	return err
}

// DeleteAll removes a node and all below it, one node at a time, deepest first.
// A missing node is no error. The root is emptied and stays.
func (t *Tree) DeleteAll(ctx context.Context, path string) error {
	for {
		names, err := t.Children(ctx, path)
		for _, name := range names {
			if err := t.deleteChild(ctx, buildChildPrefix(path)+name); err != nil {
				return err
			}
		}
		if err == nil && path != root {
			err = t.Delete(ctx, path, AnyVersion)
		}
		if errors.Is(err, ErrNoNode) {
			return nil
		}
		if !errors.Is(err, ErrNotEmpty) {
			return err
		}
	}
}

// deleteChild is DeleteAll with one round trip for a leaf.
func (t *Tree) deleteChild(ctx context.Context, path string) error {
	err := t.Delete(ctx, path, AnyVersion)
	switch {
	case errors.Is(err, ErrNotEmpty):
		return t.DeleteAll(ctx, path)
	case errors.Is(err, ErrNoNode):
		return nil
	}
	return err
}

func (t *Tree) checkPath(path string) error {
	if t.err != nil {
		return t.err
	}
	return checkPath(path)
}

// wrapError adds the failed call to *err, unless that is nil.
func wrapError(err *error, verb, subject string) {
	if *err != nil {
		*err = fmt.Errorf("tree: %s %.200q: %w", verb, subject, *err)
	}
}
