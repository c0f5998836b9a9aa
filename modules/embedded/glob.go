package embedded

import (
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/alicebob/miniredis/v2/server"
)

// matchGlob matches bytes as Redis does, for which every pattern is valid.
// miniredis translates a pattern to a regular expression, which may not compile.
func matchGlob(pattern, text string) bool {
	if text == "" {
		return pattern == ""
	}
	// Only the last star needs backtracking, so the time is at most the product of the lengths.
	var patternAfterStar, textAtStar string
	for text != "" {
		if rest, isStar := strings.CutPrefix(pattern, "*"); isStar {
			pattern, patternAfterStar, textAtStar = rest, rest, text
		} else if rest, matched := matchByte(pattern, text[0]); matched {
			pattern, text = rest, text[1:]
		} else if textAtStar != "" {
			textAtStar = textAtStar[1:]
			pattern, text = patternAfterStar, textAtStar
		} else {
			return false
		}
	}
	return strings.TrimLeft(pattern, "*") == ""
}

// matchByte matches b against the first element of pattern, and returns the rest of pattern.
func matchByte(pattern string, b byte) (rest string, matched bool) {
	switch {
	case pattern == "":
		return "", false
	case pattern[0] == '?':
		return pattern[1:], true
	case pattern[0] == '[':
		class, isNegated := strings.CutPrefix(pattern[1:], "^")
		rest, matched = matchClass(class, b)
		return rest, matched != isNegated
	case pattern[0] == '\\' && len(pattern) > 1:
		return pattern[2:], pattern[1] == b
	default:
		return pattern[1:], pattern[0] == b
	}
}

// matchClass matches b against a character class, which ends at "]" or with the pattern.
func matchClass(class string, b byte) (rest string, matched bool) {
	for class != "" && class[0] != ']' {
		low, high, length := class[0], class[0], 1
		if class[0] == '\\' && len(class) > 1 {
			low, high, length = class[1], class[1], 2
		} else if len(class) > 2 && class[1] == '-' {
			high, length = class[2], 3
		}
		// Redis compares C chars, which are signed on x86, and accepts a range in either order.
		matched = matched || min(int8(low), int8(high)) <= int8(b) && int8(b) <= max(int8(low), int8(high))
		class = class[length:]
	}
	return strings.TrimPrefix(class, "]"), matched
}

// filterByGlob returns the groups of groupSize strings in reply whose first string matches pattern.
func filterByGlob(reply any, groupSize int, pattern string) []string {
	var matches []string
	elements, _ := reply.([]any)
	for group := range slices.Chunk(elements, groupSize) {
		if pattern == "*" || matchGlob(pattern, group[0].(string)) { // only this shortcut matches an empty name
			for _, element := range group {
				matches = append(matches, element.(string))
			}
		}
	}
	return matches
}

func (s *store) executeKeys(peer *server.Peer, cmd command) {
	if len(cmd.args) != 1 {
		peer.WriteError(cmd.formatArityError())
		return
	}
	keys, _ := s.query(peer, newCommand("KEYS", "*"))
	peer.WriteStrings(filterByGlob(keys, 1, cmd.args[0]))
}

// executeScan returns every match in one page, as Redis may. The cursors of
// miniredis are offsets, which skip members when earlier ones are removed.
func (s *store) executeScan(peer *server.Peer, cmd command) {
	firstOption, groupSize := 2, 1
	switch cmd.name {
	case "SCAN":
		firstOption = 1
	case "HSCAN", "ZSCAN":
		groupSize = 2
	}
	args, pattern := slices.Clone(cmd.args), "*"
	for i := firstOption; i+1 < len(args); i += 2 {
		if strings.EqualFold(args[i], "MATCH") {
			pattern, args[i+1] = args[i+1], "*"
		}
	}
	if len(args) > firstOption {
		args = append(args, "COUNT", strconv.Itoa(math.MaxInt32)) // the last COUNT applies
	}
	reply, err := s.query(peer, command{cmd.name, args})
	if err != nil {
		peer.WriteError(err.Error())
		return
	}
	peer.WriteLen(2)
	peer.WriteBulk("0")
	peer.WriteStrings(filterByGlob(reply.([]any)[1], groupSize, pattern))
}
