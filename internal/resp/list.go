package resp

import (
	"context"
	"strconv"

	"github.com/redis/go-redis/v9"
)

// List is a command whose reply is an array of scalars, which it keeps without boxing them.
type List struct {
	*redis.SliceCmd
	// items is empty if go-redis read the reply.
	items []Reply
}

// NewList returns the command with the given arguments.
func NewList(ctx context.Context, args []any) *List {
	return &List{SliceCmd: redis.NewSliceCmd(ctx, args...)}
}

// Items returns the elements of the reply.
func (l *List) Items() []Reply {
	if len(l.items) > 0 {
		return l.items
	}
	items := make([]Reply, len(l.Val())) // go-redis read it
	for i, value := range l.Val() {
		switch value := value.(type) {
		case string:
			items[i] = Reply{value, Bulk}
		case int64:
			items[i] = Reply{strconv.FormatInt(value, 10), Integer}
		default:
			items[i].Kind = Null
		}
	}
	return items
}

// GetReplySize returns the number of string bytes in the reply of a List or a *redis.Cmd.
func GetReplySize(cmd redis.Cmder) (size int) {
	switch cmd := cmd.(type) {
	case *redis.Cmd:
		return getValueSize(cmd.Val())
	case *List:
		for _, item := range cmd.Items() {
			size += len(item.Text)
		}
	}
	return size
}

func getValueSize(value any) (size int) {
	switch value := value.(type) {
	case string:
		return len(value)
	case []any:
		for _, element := range value {
			size += getValueSize(element)
		}
	}
	return size
}
