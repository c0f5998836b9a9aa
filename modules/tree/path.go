package tree

import (
	"fmt"
	"strings"
	"unicode"
)

// Limits of a tree. A call that exceeds one is rejected before anything is sent.
const (
	// MaxPathLength is the longest path, in bytes, a sequence number included.
	MaxPathLength = 1024
	// MaxDepth is the most names that a path may have.
	MaxDepth = 64
	// MaxDataSize is the most bytes that a node may hold.
	MaxDataSize = 1 << 20
)

const (
	root = "/"
	// sequenceSample is a placeholder for the number that the server will append.
	sequenceSample = "0000000000"
)

func checkPath(path string) error {
	switch {
	case path == root:
		return nil
	case len(path) > MaxPathLength:
		return fmt.Errorf("%w: %d bytes, and the limit is %d", ErrBadPath, len(path), MaxPathLength)
	case !strings.HasPrefix(path, root):
		return fmt.Errorf("%w: it must start with /", ErrBadPath)
	case strings.Count(path, "/") > MaxDepth:
		return fmt.Errorf("%w: more than %d levels", ErrBadPath, MaxDepth)
	case strings.ContainsFunc(path, unicode.IsControl):
		return fmt.Errorf("%w: it contains a control character", ErrBadPath)
	}
	for name := range strings.SplitSeq(path[1:], "/") {
		if name == "" || name == "." || name == ".." {
			return fmt.Errorf("%w: %q is not a name", ErrBadPath, name)
		}
	}
	return nil
}

func checkData(data []byte) error {
	if len(data) > MaxDataSize {
		return fmt.Errorf("%w: %d bytes, and the limit is %d", ErrTooLarge, len(data), MaxDataSize)
	}
	return nil
}

// buildChildPrefix returns the prefix of the paths of a node's descendants.
func buildChildPrefix(path string) string {
	if path == root {
		return root
	}
	return path + "/"
}
