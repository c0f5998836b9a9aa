package resp

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"
	"strconv"
	"unsafe"
)

// Kind is the type of a reply.
type Kind byte

// The kinds. Each scalar kind is its RESP type byte.
const (
	Bulk    Kind = '$'
	Status  Kind = '+'
	Integer Kind = ':'
	Failure Kind = '-'
	Null    Kind = '_'
	// Aggregate is any other reply, such as an array. Its Text is the whole encoded reply.
	Aggregate Kind = '*'
)

// Reply is one reply of the server. It shares no memory with another.
type Reply struct {
	Text string
	Kind Kind
}

const (
	bufferSize = 64 << 10
	// maxPreallocation bounds the memory that a length prefix reserves before its bytes arrive.
	maxPreallocation = 32 << 20
)

// ErrProtocol reports bytes that are not a RESP reply.
var ErrProtocol = errors.New("invalid RESP reply")

// Reader splits a byte stream into replies. Call Reset before the first Read.
type Reader struct {
	source io.Reader
	// unread is the received bytes from the start of the next reply. It points into buffer unless a reply outgrew that.
	unread, buffer []byte
	// scannedSize bytes of the next reply are complete values, and pendingCount of its values are missing.
	scannedSize, pendingCount int
}

// Reset discards all state and reads from source.
func (r *Reader) Reset(source io.Reader) {
	if r.buffer == nil {
		r.buffer = make([]byte, 0, bufferSize)
	}
	*r = Reader{source: source, buffer: r.buffer, unread: r.buffer}
}

// Buffered returns the number of received bytes that no Read has returned.
func (r *Reader) Buffered() int { return len(r.unread) }

// Read returns the next reply. An error of the source loses no bytes, so Read can be repeated after a read deadline.
func (r *Reader) Read() (Reply, error) {
	for {
		frame, missingSize, err := r.nextFrame()
		switch {
		case err != nil:
			return Reply{}, err
		case len(frame) > bufferSize && len(frame) > cap(frame)/2:
			// The reply takes over the allocation that was grown for it, which saves a copy.
			r.unread = append(r.buffer, r.unread...)
			return parseFrame(frame, aliasString), nil
		case frame != nil:
			return parseFrame(frame, copyString), nil
		}
		if err := r.fillBuffer(missingSize); err != nil {
			return Reply{}, err
		}
	}
}

// nextFrame consumes and returns the bytes of the next reply. If they are incomplete it returns
// a lower bound of the missing size. It counts values instead of recursing, so nesting uses no stack.
func (r *Reader) nextFrame() (frame []byte, missingSize int, err error) {
	for r.pendingCount = max(r.pendingCount, 1); r.pendingCount > 0; {
		rest := r.unread[r.scannedSize:]
		size, childCount, err := scanValue(rest)
		if err != nil || size > len(rest) {
			return nil, size - len(rest), err
		}
		r.scannedSize += size
		if r.pendingCount += childCount - 1; r.pendingCount > maxLength {
			return nil, 0, fmt.Errorf("%w: more than %d values", ErrProtocol, maxLength)
		}
	}
	frame, r.unread, r.scannedSize = r.unread[:r.scannedSize], r.unread[r.scannedSize:], 0
	return frame, 0, nil
}

func (r *Reader) fillBuffer(missingSize int) error {
	switch size := len(r.unread); {
	case size+missingSize <= bufferSize/2:
		r.unread = append(r.buffer, r.unread...)
	case size < cap(r.unread):
	case size+missingSize <= bufferSize:
		r.unread = append(r.buffer, r.unread...)
	default:
		r.unread = append(make([]byte, 0, size+max(size, min(missingSize, maxPreallocation))), r.unread...)
	}
	n, err := r.source.Read(r.unread[len(r.unread):cap(r.unread)])
	r.unread = r.unread[:len(r.unread)+n]
	if n > 0 {
		return nil
	}
	return err
}

// maxLength keeps sums of lengths from overflowing.
const maxLength = math.MaxInt / 4

// scanValue returns the size of the value at the start of b, without its children, and their number.
// A size above len(b) means that the value is incomplete.
func scanValue(b []byte) (size, childCount int, err error) {
	size = bytes.IndexByte(b, '\n') + 1
	if size == 0 {
		return len(b) + 1, 0, nil
	}
	if size < 3 || b[size-2] != '\r' {
		return 0, 0, fmt.Errorf("%w: line of %d bytes has no type byte or no CRLF terminator", ErrProtocol, size)
	}
	switch b[0] {
	case '+', '-', ':', '_', ',', '#', '(':
		return size, 0, nil
	case '$', '=', '!', '*', '~', '%', '|':
	default: // includes push messages, which no pipelined connection has enabled
		return 0, 0, fmt.Errorf("%w: unknown type byte %q", ErrProtocol, b[0])
	}
	length, err := strconv.Atoi(aliasString(b[1 : size-2]))
	switch {
	case err != nil || length < -1 || length > maxLength:
		return 0, 0, fmt.Errorf("%w: length is not an integer from -1 to %d", ErrProtocol, maxLength)
	case length == -1:
		return size, 0, nil
	}
	switch b[0] {
	case '*', '~':
		return size, length, nil
	case '%':
		return size, 2 * length, nil
	case '|': // attributes, and then the value that they describe
		return size, 2*length + 1, nil
	}
	if size += length + 2; size <= len(b) && string(b[size-2:size]) != "\r\n" {
		return 0, 0, fmt.Errorf("%w: string of %d bytes has no CRLF terminator", ErrProtocol, length)
	}
	return size, 0, nil
}

// parseFrame converts the bytes of one valid reply.
func parseFrame(frame []byte, toString func([]byte) string) Reply {
	switch kind := Kind(frame[0]); kind {
	case Status, Integer, Failure, Null:
		if text := frame[1 : len(frame)-2]; string(text) != "OK" {
			return Reply{toString(text), kind}
		}
		return Reply{"OK", kind}
	case Bulk:
		start := bytes.IndexByte(frame, '\n') + 1
		if start == len(frame) {
			return Reply{Kind: Null}
		}
		return Reply{toString(frame[start : len(frame)-2]), Bulk}
	default:
		return Reply{toString(frame), Aggregate}
	}
}

// appendElements appends the elements of reply. It returns false unless reply is an array.
func appendElements(elements []Reply, reply Reply) ([]Reply, bool) {
	if reply.Kind != Aggregate || reply.Text[0] != '*' || reply.Text[1] == '-' {
		return elements, false
	}
	encoded := unsafe.Slice(unsafe.StringData(reply.Text), len(reply.Text))
	headerSize, count, _ := scanValue(encoded)
	elements = slices.Grow(elements, count)
	reader := Reader{unread: encoded[headerSize:]}
	for range count {
		frame, _, _ := reader.nextFrame() // Read has validated the reply
		elements = append(elements, parseFrame(frame, copyString))
	}
	return elements, true
}

func copyString(b []byte) string { return string(b) }

// aliasString returns b as a string without a copy. b must not change while the string is in use.
func aliasString(b []byte) string { return unsafe.String(unsafe.SliceData(b), len(b)) }
