package tree

import (
	"fmt"
	"strconv"
	"strings"
)

// AnyVersion makes Set and Delete skip the version check.
const AnyVersion int64 = -1

// persistent is stored in place of a session's id.
const persistent = "-"

// Node is a copy of a node at one moment.
type Node struct {
	Path string
	Data []byte
	// Version is the tree's revision at the node's last change. Revisions rise, with gaps, and are
	// not reused, so a version also tells a node from an earlier one at the same path.
	Version int64
	// Created is the version that the node started with.
	Created int64
	// Session is the id of the session that owns an ephemeral node, and empty otherwise.
	Session string
}

// Ephemeral reports whether the node ends with a session.
func (n Node) Ephemeral() bool { return n.Session != "" }

// parseNode reads a stat, which is "version created session".
func parseNode(path, stat string, data []byte) (Node, error) {
	version, rest, _ := strings.Cut(stat, " ")
	created, session, _ := strings.Cut(rest, " ")
	v, errVersion := strconv.ParseInt(version, 10, 64)
	c, errCreated := strconv.ParseInt(created, 10, 64)
	if errVersion != nil || errCreated != nil {
		return Node{}, fmt.Errorf("malformed stat %.80q", stat)
	}
	if session == persistent {
		session = ""
	}
	return Node{Path: path, Data: data, Version: v, Created: c, Session: session}, nil
}
