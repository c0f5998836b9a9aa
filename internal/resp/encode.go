// Package resp encodes commands, splits the server's byte stream into replies, and decodes them.
//
// It decodes only scalars and flat arrays itself. go-redis parses every other reply from its
// bytes, so a command gets the same result and error as on a go-redis connection.
package resp

import (
	"reflect"
	"strconv"
	"time"
)

// EstimateSize returns about the number of bytes that AppendCommand adds for args. It returns
// false if encoding an argument runs the caller's code or may fail.
func EstimateSize(args []any) (size int, isEncodable bool) {
	for _, arg := range args {
		switch arg := arg.(type) {
		case string:
			size += len(arg)
		case []byte:
			size += len(arg)
		case *string:
			if arg == nil {
				return 0, false
			}
			size += len(*arg)
		case nil, int, int64, float64, bool, int8, int16, int32, uint, uint8, uint16, uint32, uint64, float32,
			time.Duration, time.Time:
		default:
			return 0, false
		}
	}
	return size + 8*len(args), len(args) > 0
}

// AppendCommand appends a command whose arguments EstimateSize has accepted.
func AppendCommand(b []byte, args []any) []byte {
	b = appendHeader(b, '*', len(args))
	for _, arg := range args {
		switch arg := arg.(type) {
		case string:
			b = appendBulk(b, arg)
		case []byte:
			b = appendBulk(b, arg)
		case *string:
			b = appendBulk(b, *arg)
		default:
			b = appendBulk(b, appendScalar(make([]byte, 0, 40), arg))
		}
	}
	return b
}

func appendBulk[S string | []byte](b []byte, s S) []byte {
	return append(append(appendHeader(b, '$', len(s)), s...), '\r', '\n')
}

func appendHeader(b []byte, kind byte, n int) []byte {
	switch {
	case n < 10:
		return append(b, kind, '0'+byte(n), '\r', '\n')
	case n < 100:
		return append(b, kind, '0'+byte(n/10), '0'+byte(n%10), '\r', '\n')
	}
	return append(strconv.AppendInt(append(b, kind), int64(n), 10), '\r', '\n')
}

// appendScalar encodes a value as go-redis does.
func appendScalar(b []byte, arg any) []byte {
	switch arg := arg.(type) {
	case nil:
		return b
	case bool:
		if arg {
			return append(b, '1')
		}
		return append(b, '0')
	case time.Time:
		return arg.AppendFormat(b, time.RFC3339Nano)
	}
	switch number := reflect.ValueOf(arg); {
	case number.CanInt():
		return strconv.AppendInt(b, number.Int(), 10)
	case number.CanUint():
		return strconv.AppendUint(b, number.Uint(), 10)
	default:
		return strconv.AppendFloat(b, number.Float(), 'f', -1, 64)
	}
}
