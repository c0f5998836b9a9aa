package tree_test

import (
	"os"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rediboot/rediboot/internal/testutil"
	"github.com/rediboot/rediboot/modules/tree"
	"github.com/rediboot/rediboot/properties"
)

// releasedClient runs the scripts of commit 9bb325b on a tree, as a process on that commit does.
type releasedClient struct {
	t      *testing.T
	target *testutil.Target
	name   string
}

func (c releasedClient) readScript(name string) string {
	source, err := os.ReadFile("testdata/9bb325b/" + name + ".lua")
	require.NoError(c.t, err)
	return string(source)
}

func (c releasedClient) runScript(name string, args ...any) []string {
	var keys []string
	for _, kind := range []string{"nodes", "children", "sessions", "owned", "log", "receipt:" + c.target.Name(c.t)} {
		keys = append(keys, buildKey(kind, c.name))
	}
	args = append([]any{"PUBLISH", buildKey("changes", c.name), 10_000}, args...)
	reply, err := c.target.DirectClient().Eval(c.t.Context(), c.readScript("common")+c.readScript(name), keys, args...).StringSlice()
	require.NoError(c.t, err)
	return reply
}

func TestSharesATreeWithTheReleasedVersion(t *testing.T) {
	t.Parallel()
	const receiptTTL, leaseMillis, sessionID = 30_000, 3_600_000, "RELEASED"
	target := testutil.Shared(t, properties.ModeStandalone)
	ctx, released := testutil.Context(t), releasedClient{t, target, target.Name(t)}
	released.runScript("open", sessionID, leaseMillis, "")
	released.runScript("create", receiptTTL, "/jobs/j-", "old", sessionID, "sp")

	// Stored data is readable, and the sequence continues.
	tr := openTree(t, target.Factory(t), released.name)
	old := getNode(t, tr, "/jobs/j-0000000000")
	assert.Equal(t, tree.Node{Path: old.Path, Data: []byte("old"), Version: old.Version, Created: old.Version, Session: sessionID}, old)
	w, position := startWatcher(t, tr, "/jobs/j-0000000001"), released.runScript("poll", -1, "", "/", "/")
	path := createNode(t, tr, "/jobs/j-", "new", tree.Sequential(), tree.Ephemeral())
	created := expectEvents(t, w, "created /jobs/j-0000000001")

	// Each version excludes the other, and receives the other's changes.
	_, err := tr.Create(ctx, old.Path, nil, tree.Ephemeral())
	require.ErrorIs(t, err, tree.ErrNodeExists)
	assert.Equal(t, "exists", released.runScript("create", receiptTTL, path, "", sessionID, "")[0])
	changes := released.runScript("poll", position[1], position[2], "/", "/")[4:]
	require.Len(t, changes, 1)
	assert.True(t, strings.HasSuffix(changes[0], " "+created.Session+" "+path+"\nnew"), changes[0])
	_, err = tr.Set(ctx, old.Path, nil, old.Version)
	require.NoError(t, err)
	assert.Equal(t, "ok", released.runScript("set", receiptTTL, path, "changed", strconv.FormatInt(created.Version, 10))[0])
	assert.Equal(t, "changed", string(expectEvents(t, w, "updated "+path).Data))
	renewed := target.DirectClient().Eval(ctx, released.readScript("renew"), []string{buildKey("sessions", released.name)}, sessionID, leaseMillis)
	assert.Equal(t, []any{int64(1)}, renewed.Val())

	// Each version removes the nodes of the other's expired sessions.
	require.NoError(t, w.Close())
	expireSession(t, target, released.name, created.Session)
	released.runScript("poll", -1, "", "/", "/")
	assert.False(t, target.DirectClient().HExists(ctx, buildKey("nodes", released.name), "s"+path).Val())
	expireSession(t, target, released.name, sessionID)
	assert.Empty(t, listChildren(t, tr, "/jobs"))
}
