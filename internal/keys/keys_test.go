package keys_test

import (
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rediboot/rediboot/internal/keys"
	"github.com/rediboot/rediboot/redistest"
)

func listNamesWithBraces() []string {
	names := []string{"a", "{a}", "{}", "a{", "a}", "}{", "{}{a}", "{{a}}", "a{b}c{d}", "\x00\xff", "é"}
	random := rand.New(rand.NewPCG(1, 2))
	for range 300 {
		name := make([]byte, 1+random.IntN(6))
		for i := range name {
			name[i] = "ab{}:"[random.IntN(5)]
		}
		names = append(names, string(name))
	}
	return names
}

func TestSlotAgreesWithTheServer(t *testing.T) {
	cluster := redistest.Cluster(t)
	for _, name := range listNamesWithBraces() {
		assert.Equal(t, cluster.Slot(name), keys.Slot(name), "%q", name)
	}
}

func TestAuxiliaryKeysShareTheSlotAndNeverCollide(t *testing.T) {
	owners := map[string]string{}
	for _, name := range listNamesWithBraces() {
		for _, prefix := range []string{"app:", "{app}:", "a{", "a}", "{}"} {
			assert.Equal(t, keys.Slot(prefix+name), keys.Slot(keys.BuildAuxiliaryKey(prefix, prefix+name, "kind")), "%q %q", prefix, name)
		}
		assert.True(t, strings.HasPrefix(keys.BuildAuxiliaryKey("app:", "app:"+name, "kind"), "app:"))
		auxiliaryKey := keys.BuildAuxiliaryKey("", name, "kind")
		assert.Equal(t, keys.Slot(name), keys.Slot(auxiliaryKey), "%q", name)
		if owner, taken := owners[auxiliaryKey]; taken {
			assert.Equal(t, owner, name)
		}
		owners[auxiliaryKey] = name
	}
}

func TestSlotTagHashesToItsSlot(t *testing.T) {
	for slot := range keys.Slots {
		require.Equal(t, slot, keys.Slot(keys.GetSlotTag(slot)))
	}
	assert.Equal(t, "0", keys.GetSlotTag(keys.Slot("0")), "the tags are stored, so they must not change")
}

func TestRedissonNames(t *testing.T) {
	assert.Equal(t, "p:{n}", keys.BuildRedissonKey("n", "p"))
	assert.Equal(t, "p:a{b", keys.BuildRedissonKey("a{b", "p"))
}

func TestCheckName(t *testing.T) {
	require.NoError(t, keys.CheckName(strings.Repeat("x", keys.MaxNameSize)))
	require.ErrorIs(t, keys.CheckName(strings.Repeat("x", keys.MaxNameSize+1)), keys.ErrBadName)
	require.ErrorIs(t, keys.CheckName(""), keys.ErrBadName)
}
