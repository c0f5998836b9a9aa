// Command starter uses a third-party starter, which gets properties, conditions,
// customizers and back-off from autoconfig. Try MAIL_FROM=billing@example.com,
// MAIL_ENABLED=false or SPRING_PROFILES_ACTIVE=staging.
package main

import (
	"fmt"

	"go.uber.org/fx"

	"github.com/rediboot/rediboot/autoconfig"
	"github.com/rediboot/rediboot/examples/starter/mailer"
)

func main() {
	autoconfig.New(
		mailer.Module,
		autoconfig.When(autoconfig.OnProfile("staging"),
			autoconfig.Customize(func(c *mailer.Config) { c.SubjectPrefix = "[staging] " }),
		),
		fx.Invoke(func(app fx.Shutdowner, report *autoconfig.Report, send mailer.Sender) error {
			fmt.Print(report)
			send("customer@example.com", "Your invoice")
			return app.Shutdown()
		}),
	).Run()
}
