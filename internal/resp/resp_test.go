package resp_test

import (
	"errors"
	"io"
	"strconv"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/rediboot/rediboot/internal/resp"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func newReader(source io.Reader) *resp.Reader {
	r := new(resp.Reader)
	r.Reset(source)
	return r
}

func encodeBulk(s string) string { return "$" + strconv.Itoa(len(s)) + "\r\n" + s + "\r\n" }

func TestReadSplitsRepliesAtAnyChunkSize(t *testing.T) {
	long := strings.Repeat("\r\n$", 1000)
	frames := map[string]resp.Reply{
		encodeBulk(""): {Kind: resp.Bulk}, encodeBulk("12"): {Kind: resp.Bulk, Text: "12"}, encodeBulk(long): {Kind: resp.Bulk, Text: long},
		encodeBulk(long[:99]): {Kind: resp.Bulk, Text: long[:99]}, encodeBulk(long[:100]): {Kind: resp.Bulk, Text: long[:100]},
		"$-1\r\n": {Kind: resp.Null}, "_\r\n": {Kind: resp.Null}, ":-7\r\n": {Kind: resp.Integer, Text: "-7"},
		encodeBulk(strings.Repeat(long, 50)): {Kind: resp.Bulk, Text: strings.Repeat(long, 50)},
		"+OK\r\n":                            {Kind: resp.Status, Text: "OK"}, "-" + strings.Repeat("E", 5000) + "\r\n": {Kind: resp.Failure, Text: strings.Repeat("E", 5000)},
	}
	for _, aggregate := range []string{
		"*-1\r\n", "*0\r\n", ",1.5\r\n", "#t\r\n", "(12\r\n", "=7\r\ntxt:a\r\n\r\n", "!3\r\nERR\r\n", "|1\r\n+k\r\n+v\r\n:1\r\n",
		"*3\r\n$-1\r\n%1\r\n+k\r\n~1\r\n" + encodeBulk(long) + "-ERR\r\n", strings.Repeat("*1\r\n", 100_000) + "_\r\n",
	} {
		frames[aggregate] = resp.Reply{Kind: resp.Aggregate, Text: aggregate}
	}
	for frame, expected := range frames {
		for _, wrapReader := range []func(io.Reader) io.Reader{iotest.OneByteReader, iotest.HalfReader} {
			r := newReader(wrapReader(strings.NewReader(frame + frame + frame[:len(frame)-1])))
			for range 2 {
				actual, err := r.Read()
				require.NoError(t, err)
				require.Equal(t, expected, actual)
			}
			actual, err := r.Read()
			require.Error(t, err, "the third is truncated")
			require.Zero(t, actual)
		}
	}
}

func TestReadRejectsInvalidReplies(t *testing.T) {
	for _, text := range []string{"HTTP/1.1 400\r\n", "\r\n", "+OK\n", "$x\r\n", "$1\r\nabc", "*-2\r\n", "$99999999999999999999\r\n", ">1\r\n+push\r\n"} {
		_, err := newReader(strings.NewReader(text)).Read()
		assert.ErrorIs(t, err, resp.ErrProtocol, text)
	}
}

func TestTypeMismatchDoesNotAffectLaterReplies(t *testing.T) {
	var d resp.Decoder
	defer d.Close()
	for _, mismatch := range []resp.Reply{
		{Kind: resp.Aggregate, Text: "*2\r\n_\r\n:5\r\n"},
		{Kind: resp.Aggregate, Text: "*1\r\n*1\r\n:5\r\n"},
		{Kind: resp.Bulk, Text: "*1\r\n:5"},
		{Kind: resp.Failure, Text: "READONLY no"},
		{Kind: resp.Failure, Text: "MOVED 1 reply"},
	} {
		first, second := redis.NewZSliceCmd(t.Context(), "first"), redis.NewIntSliceCmd(t.Context(), "second")
		d.Decode(first, mismatch)
		d.Decode(second, resp.Reply{Kind: resp.Aggregate, Text: "*1\r\n:9\r\n"})
		require.Error(t, first.Err())
		require.NoError(t, second.Err())
		assert.Equal(t, []int64{9}, second.Val())
	}
}

func TestListHasSameItemsOnBothRoutes(t *testing.T) {
	var d resp.Decoder
	defer d.Close()
	pipelined, exclusive := resp.NewList(t.Context(), []any{"list"}), resp.NewList(t.Context(), []any{"list"})
	d.Decode(pipelined, resp.Reply{Kind: resp.Aggregate, Text: "*3\r\n" + encodeBulk("a") + ":7\r\n_\r\n"})
	exclusive.SetVal([]any{"a", int64(7), nil}) // as go-redis does
	expected := []resp.Reply{{Kind: resp.Bulk, Text: "a"}, {Kind: resp.Integer, Text: "7"}, {Kind: resp.Null}}
	assert.Equal(t, expected, pipelined.Items())
	assert.Equal(t, expected, exclusive.Items())
}

// interruptedReader fails before every byte, as a socket does whose read deadline is used to interrupt it.
type interruptedReader struct {
	source        io.Reader
	isInterrupted bool
}

func (r *interruptedReader) Read(p []byte) (int, error) {
	if r.isInterrupted = !r.isInterrupted; r.isInterrupted {
		return 0, iotest.ErrTimeout
	}
	return r.source.Read(p[:1])
}

// readAll returns the replies before the first error other than an interruption, and that error.
func readAll(source io.Reader) (replies []resp.Reply, _ error) {
	for r := newReader(source); ; {
		switch reply, err := r.Read(); {
		case err == nil:
			replies = append(replies, reply)
		case !errors.Is(err, iotest.ErrTimeout):
			return replies, err
		}
	}
}

// FuzzRead checks that any input gives the same replies however it is split or interrupted, and that they decode.
func FuzzRead(f *testing.F) {
	for _, seed := range []string{
		"+OK\r\n:1\r\n_\r\n", "$3\r\na\r\n\r\n$-1\r\n", "*3\r\n$1\r\na\r\n:2\r\n*-1\r\n", "%1\r\n+k\r\n~1\r\n,1.5\r\n",
		"|1\r\n+k\r\n+v\r\n#t\r\n", "-ERR no\r\n!2\r\nno\r\n", "*9999999999\r\n", "$9999\r\nshort", ">1\r\n+push\r\n", "*-0\r\n",
	} {
		f.Add(seed)
	}
	var d resp.Decoder
	f.Cleanup(d.Close)
	f.Fuzz(func(t *testing.T, input string) {
		expected, expectedErr := readAll(strings.NewReader(input))
		actual, err := readAll(&interruptedReader{source: strings.NewReader(input)})
		require.Equal(t, expected, actual)
		require.Equal(t, expectedErr, err)
		require.True(t, errors.Is(err, io.EOF) || errors.Is(err, resp.ErrProtocol), err)

		for _, reply := range actual {
			require.Contains(t, input, reply.Text)
			if reply.Kind == resp.Aggregate && reply.Text[0] == '*' {
				list := resp.NewList(t.Context(), []any{"list"})
				d.Decode(list, reply)
				countText, _, _ := strings.Cut(reply.Text[1:], "\r")
				count, _ := strconv.Atoi(countText)
				require.Len(t, list.Items(), max(count, 0))
			}
		}
	})
}
