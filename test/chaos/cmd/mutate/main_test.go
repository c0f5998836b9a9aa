package main

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/rediboot/rediboot/test/chaos"
)

func TestMutationsMatchTheSource(t *testing.T) {
	t.Chdir("../../../..")
	for _, m := range listMutations() {
		assert.Subset(t, chaos.ListFaultNames(), strings.Split(m.faults, ","), m.name)
		if m.file != "" {
			_, err := m.writeOverlay(t.TempDir())
			assert.NoError(t, err, m.name)
		}
	}
}
