package format

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/rediboot/rediboot/properties/internal/tree"
)

const blanks = " \t\f"

// parseProperties reads Java's format. The libraries for it report neither lines nor documents.
func parseProperties(b *tree.Builder, name, text string) ([]*tree.Node, error) {
	docs := []*tree.Node{{}}
	text = strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(text)
	for number := 1; text != ""; number++ {
		var line string
		var err error
		line, text, _ = strings.Cut(text, "\n")
		at := tree.Origin{Source: name, Line: number}
		if mark := strings.TrimRight(line, blanks); mark == "#---" || mark == "!---" {
			if docs, err = addDocument(docs, at); err != nil {
				return nil, err
			}
		}
		if line = strings.TrimLeft(line, blanks); line == "" || line[0] == '#' || line[0] == '!' {
			continue
		}
		var entry strings.Builder
		for ; hasContinuation(line); number++ {
			entry.WriteString(strings.TrimSuffix(strings.TrimRight(line, blanks), `\`))
			line, text, _ = strings.Cut(text, "\n")
			line = strings.TrimLeft(line, blanks)
		}
		entry.WriteString(line)
		if err := putEntry(b, docs[len(docs)-1], entry.String(), at); err != nil {
			return nil, err
		}
	}
	return docs, nil
}

func endsInEscape(s string) bool { return (len(s)-len(strings.TrimRight(s, `\`)))%2 == 1 }

// hasContinuation reports whether the entry goes on in the next line. After a comma,
// a backslash followed by blanks is a continuation with stray spaces, not an escaped space.
func hasContinuation(line string) bool {
	return endsInEscape(line) || strings.HasSuffix(strings.TrimRight(line, blanks), `,\`) ||
		strings.HasSuffix(strings.TrimRight(line, blanks), `, \`)
}

func putEntry(b *tree.Builder, root *tree.Node, entry string, at tree.Origin) error {
	end := 0
	for ; end < len(entry) && !strings.ContainsRune("=:"+blanks, rune(entry[end])); end++ {
		if entry[end] == '\\' && end+1 < len(entry) {
			end++
		}
	}
	raw := strings.TrimLeft(entry[end:], blanks)
	if raw != "" && (raw[0] == '=' || raw[0] == ':') {
		raw = strings.TrimLeft(raw[1:], blanks)
	}
	if trimmed := strings.TrimRight(raw, blanks); endsInEscape(trimmed) && trimmed != raw {
		raw = raw[:len(trimmed)+1]
	} else {
		raw = trimmed
	}
	key, errKey := unescape(entry[:end])
	value, errValue := unescape(raw)
	if errKey != nil || errValue != nil {
		return fmt.Errorf(`%s: \u must be followed by four hex digits; write \\ for a backslash`, at)
	}
	trait := tree.Plain
	if !utf8.ValidString(value) {
		trait = tree.InvalidUTF8
	}
	key, isList := strings.CutSuffix(key, "[]")
	if !isList {
		return b.Put(root, key, value, trait, at)
	}
	i := 0
	for item := range strings.SplitSeq(value, ",") {
		if err := b.Put(root, fmt.Sprintf("%s[%d]", key, i), strings.TrimSpace(item), trait, at); err != nil {
			return err
		}
		i++
	}
	return nil
}

func unescape(s string) (string, error) {
	if !strings.Contains(s, `\`) {
		return s, nil
	}
	var out strings.Builder
	for s != "" {
		// A run of \u escapes is decoded as one, since two may form a surrogate pair.
		var units []uint16
		for ; strings.HasPrefix(s, `\u`); s = s[6:] {
			unit, err := strconv.ParseUint(s[2:min(6, len(s))], 16, 16)
			if err != nil || len(s) < 6 {
				return "", errors.New("bad escape")
			}
			units = append(units, uint16(unit))
		}
		if len(units) > 0 {
			out.WriteString(string(utf16.Decode(units)))
			continue
		}
		c := s[0]
		if s = s[1:]; c == '\\' && s != "" {
			c, s = s[0], s[1:]
			if i := strings.IndexByte("tnrf", c); i >= 0 {
				c = "\t\n\r\f"[i]
			}
		}
		out.WriteByte(c)
	}
	return out.String(), nil
}
