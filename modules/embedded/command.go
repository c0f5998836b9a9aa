package embedded

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"
)

// maxArgumentBytes is Redis's default proto-max-bulk-len.
const maxArgumentBytes = 512 << 20

var errProtocol = errors.New("invalid RESP request")

// command is one request. Its name is in upper case.
type command struct {
	name string
	args []string
}

func newCommand(name string, args ...string) command { return command{strings.ToUpper(name), args} }

func (c command) formatArityError() string {
	return fmt.Sprintf("ERR wrong number of arguments for '%s' command", strings.ToLower(c.name))
}

// listDatabaseArguments returns the arguments that may be the index of a database.
func (c command) listDatabaseArguments() []string {
	switch {
	case c.name == "SELECT" || c.name == "SWAPDB":
		return c.args
	case c.name == "MOVE" && len(c.args) > 1:
		return c.args[1:]
	case c.name == "COPY" && len(c.args) > 2:
		return c.args[2:]
	}
	return nil
}

// readCommand reads an array of bulk strings. Like Redis, it skips empty arrays.
func readCommand(r *bufio.Reader) (command, error) {
	var words []string
	for len(words) == 0 {
		wordCount, err := readLength(r, "*")
		if err != nil {
			return command{}, err
		}
		for range wordCount {
			length, err := readLength(r, "$")
			if err != nil {
				return command{}, err
			}
			word := make([]byte, length+len("\r\n"))
			if _, err := io.ReadFull(r, word); err != nil {
				return command{}, err
			}
			words = append(words, string(word[:length]))
		}
	}
	return newCommand(words[0], words[1:]...), nil
}

func readLength(r *bufio.Reader, typePrefix string) (int, error) {
	line, err := r.ReadSlice('\n')
	if err != nil {
		return 0, err
	}
	digits, hasPrefix := strings.CutPrefix(strings.TrimSpace(string(line)), typePrefix)
	length, err := strconv.Atoi(digits)
	if !hasPrefix || err != nil || length < 0 || length > maxArgumentBytes {
		return 0, errProtocol
	}
	return length, nil
}
