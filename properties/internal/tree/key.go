package tree

import (
	"strconv"
	"strings"
	"unicode"
)

// Segment is one step of a key.
type Segment struct {
	// Name is the text as written, without brackets.
	Name string
	// Exact marks a name in brackets, which relaxed matching leaves alone.
	Exact bool
}

// Index returns the segment of a list item.
func Index(i int) Segment { return Segment{Name: strconv.Itoa(i), Exact: true} }

// ID is the form in which two forms of a segment are equal.
func (s Segment) ID() string {
	if s.Exact {
		return s.Name
	}
	return strings.Map(func(r rune) rune {
		if r == '-' || r == '_' {
			return -1
		}
		return unicode.ToLower(r)
	}, s.Name)
}

// Position returns the list index that the segment denotes, if any.
func (s Segment) Position() (int, bool) {
	if s.Name == "" || s.Name[0] < '0' || s.Name[0] > '9' {
		return 0, false
	}
	i, err := strconv.Atoi(s.Name)
	return i, err == nil
}

// Split cuts a key at its dots and brackets. It stops one segment past MaxDepth.
func Split(key string) []Segment {
	var path []Segment
	for key != "" && len(path) <= MaxDepth {
		if key[0] == '[' {
			name, rest, _ := strings.Cut(key[1:], "]")
			path, key = append(path, Segment{Name: name, Exact: true}), rest
			continue
		}
		end := strings.IndexAny(key, ".[")
		if end < 0 {
			end = len(key)
		}
		if name := strings.TrimSpace(key[:end]); name != "" {
			path = append(path, Segment{Name: name})
		}
		key = strings.TrimPrefix(key[end:], ".")
	}
	return path
}

// Join puts a dot between two keys, either of which may be empty.
func Join(prefix, key string) string {
	if prefix == "" || key == "" || key[0] == '[' {
		return prefix + key
	}
	return prefix + "." + key
}

// Kebab returns a name in lower case with dashes: TLSServerName gives tls-server-name.
func Kebab(name string) string {
	var b strings.Builder
	runes := []rune(name)
	for i, r := range runes {
		if i > 0 && unicode.IsUpper(r) && startsWord(runes, i) {
			b.WriteByte('-')
		}
		if r == '_' {
			r = '-'
		}
		b.WriteRune(unicode.ToLower(r))
	}
	return b.String()
}

func startsWord(runes []rune, i int) bool {
	if !unicode.IsUpper(runes[i-1]) {
		return unicode.IsLower(runes[i-1]) || unicode.IsDigit(runes[i-1])
	}
	// The last capital of an acronym starts the next word, unless only a plural follows, as in URLs.
	rest := runes[i+1:]
	return len(rest) > 0 && unicode.IsLower(rest[0]) && (len(rest) > 1 || rest[0] != 's')
}

// Printable cuts a key at the first character that keys do not have, since
// what follows may be a secret that lost its separator.
func Printable(key string) string {
	for i, r := range key {
		if i > 200 || !unicode.IsLetter(r) && !unicode.IsDigit(r) && !strings.ContainsRune("-_.[]", r) {
			return key[:i] + "…"
		}
	}
	return key
}
