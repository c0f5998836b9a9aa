// Package keys builds the names that modules store and finds their cluster slots.
package keys

import (
	"crypto/rand"
	"errors"
	"fmt"
	"strings"
)

// MaxNameSize is the longest object name, in bytes.
const MaxNameSize = 4096

// ErrBadName is a name that is empty or longer than MaxNameSize.
var ErrBadName = errors.New("bad name")

// CheckName rejects a name that no object may have.
func CheckName(name string) error {
	switch {
	case name == "":
		return fmt.Errorf("%w: it is empty", ErrBadName)
	case len(name) > MaxNameSize:
		return fmt.Errorf("%w: %d bytes, and the limit is %d", ErrBadName, len(name), MaxNameSize)
	}
	return nil
}

// BuildRedissonKey returns the name that Redisson derives from key.
func BuildRedissonKey(key, kind string) string {
	if strings.Contains(key, "{") {
		return kind + ":" + key
	}
	return kind + ":{" + key + "}"
}

// BuildAuxiliaryKey returns a further key for key, which starts with prefix. So does the result, for an ACL to
// cover both, unless an unfinished hash tag in prefix would change its slot. It shares the slot of key,
// whatever braces that has, and differs for different keys. kind must contain no brace.
func BuildAuxiliaryKey(prefix, key, kind string) string {
	if strings.Contains(prefix, "{") && getHashedPart(prefix) == prefix {
		prefix = ""
	}
	if !strings.ContainsAny(key, "{}") {
		return prefix + "rediboot:" + kind + ":{" + key + "}"
	}
	return prefix + "rediboot:" + kind + ":{" + getTag(key) + "}:" + key
}

// getTag returns text that hashes as name does and can stand between braces.
func getTag(name string) string {
	tag := getHashedPart(name)
	if !strings.Contains(tag, "}") {
		return tag
	}
	return GetSlotTag(Slot(name))
}

// EscapeGlob returns the Redis pattern that matches only text.
func EscapeGlob(text string) string {
	var pattern strings.Builder
	for _, c := range []byte(text) {
		if strings.IndexByte(`*?[]\`, c) >= 0 {
			pattern.WriteByte('\\')
		}
		pattern.WriteByte(c)
	}
	return pattern.String()
}

// NewID returns text that no other call in any process returns.
func NewID() string { return rand.Text() }
