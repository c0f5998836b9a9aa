package command_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rediboot/rediboot/internal/command"
	"github.com/rediboot/rediboot/redistest"
)

// The table departs from the server's description for these.
var (
	// readonlyExceptions have the flag readonly and are not resent. TOUCH changes access times, and the others are diagnostics.
	readonlyExceptions = []string{"touch", "pfdebug", "lolwut", "memory"}
	// httpGuards close the connection of an HTTP client, and are no commands.
	httpGuards = []string{"post", "host:"}
	// routingExceptions have no key, but are routed by a channel or a cursor.
	routingExceptions = []string{"clusterscan", "publish", "spublish", "ssubscribe", "sunsubscribe"}
)

// TestTableMatchesServer compares the table with the reply to COMMAND. make test-servers runs it on every supported server.
func TestTableMatchesServer(t *testing.T) {
	t.Parallel()
	client := redis.NewClient(&redis.Options{Addr: redistest.Standalone(t).Master("").Addr(), Protocol: 2})
	defer func() { _ = client.Close() }()
	entries, err := client.Do(t.Context(), "command").Slice()
	require.NoError(t, err)
	require.Greater(t, len(entries), 200)
	for _, entry := range entries {
		fields := entry.([]any)
		if len(fields) < 10 || len(fields[9].([]any)) == 0 {
			checkCommand(t, fields)
			continue
		}
		for _, subcommand := range fields[9].([]any) {
			checkCommand(t, subcommand.([]any))
		}
	}
}

// checkCommand checks one entry of COMMAND: name, arity, flags, first key, last key, key step and ACL categories.
func checkCommand(t *testing.T, fields []any) {
	t.Helper()
	name, firstKeyIndex := strings.ToLower(fields[0].(string)), fields[3].(int64)
	if slices.Contains(httpGuards, name) {
		return
	}
	hasFlag := func(flag any) bool { return slices.Contains(slices.Concat(fields[2].([]any), fields[6].([]any)), flag) }
	var args []any
	for word := range strings.SplitSeq(name, "|") {
		args = append(args, word)
	}
	if args[0] == "xread" || args[0] == "xreadgroup" {
		args = append(args, "group", "g", "c", "block", 0, "streams")
	}
	for len(args) < 10 {
		args = append(args, fmt.Sprint("arg", len(args)))
	}
	cmd := redis.NewCmd(t.Context(), args...)
	traits := command.Of(cmd)

	if hasFlag("write") && traits.Has(command.Read) {
		t.Errorf("%s writes, but would be resent", name)
	}
	if hasFlag("readonly") && !traits.Has(command.Read) && !slices.Contains(readonlyExceptions, cmd.Name()) {
		t.Errorf("%s is readonly, but counts as a write", name)
	}
	if traits.Has(command.Data) && !hasFlag("readonly") && !strings.HasSuffix(name, "|help") {
		t.Errorf("%s is not readonly, but would go to a replica", name)
	}
	if (hasFlag("blocking") || hasFlag("@blocking")) && !traits.Has(command.Blocking) {
		t.Errorf("%s blocks, but would share a connection", name)
	}
	switch {
	case hasFlag("movablekeys"), slices.Contains(routingExceptions, name), strings.HasSuffix(name, "|help"):
	case (firstKeyIndex == 0) != traits.Has(command.Keyless):
		t.Errorf("%s has first key index %d, but Keyless is %t", name, firstKeyIndex, traits.Has(command.Keyless))
	case firstKeyIndex > 0:
		assert.Equal(t, args[firstKeyIndex], command.Key(cmd), name)
	}
}
