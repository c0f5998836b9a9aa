package autoconfig_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"go.uber.org/fx"

	"github.com/rediboot/rediboot/autoconfig"
	"github.com/rediboot/rediboot/factory"
	"github.com/rediboot/rediboot/modules/lock"
	"github.com/rediboot/rediboot/redistest"
)

func TestReportListsGuaranteesWhenAModuleIsInUse(t *testing.T) {
	d := redistest.Standalone(t, redistest.WithUser("app", "secret", "~*", "&*", "+@all", "-info"))
	runWithAndWithoutAutoconfig(t, func(t *testing.T, wrap func(...fx.Option) fx.Option) {
		var report *autoconfig.Report
		startApp(t, wrap(withProperties(d.Properties()), autoconfig.Redis, lock.Module, fx.Populate(&report, new(*lock.Client))))
		assert.Contains(t, report.String(), "applied: Redis acknowledgement guarantee: there is no replica to wait for")
		assert.Contains(t, report.String(), "skipped: Redis eviction guarantee: maxmemory-policy cannot be read")

		startApp(t, wrap(withProperties(d.Properties()), autoconfig.Redis, fx.Populate(&report, new(*factory.Factory))))
		assert.NotContains(t, report.String(), "guarantee")
	})
}
