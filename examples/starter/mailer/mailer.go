// Package mailer is a starter for a service other than Redis. To stay small, it prints the mail that it would send.
package mailer

import (
	"errors"
	"fmt"
	"strings"

	"go.uber.org/fx"

	"github.com/rediboot/rediboot/autoconfig"
)

// Module provides a Sender, unless the app has its own. With mail.enabled false, mail is dropped.
var Module = fx.Options(
	autoconfig.When(autoconfig.OnProperty("mail.enabled").MatchIfMissing(),
		autoconfig.Config("mail", Config{From: "noreply@example.com"}),
		autoconfig.Default(New),
	),
	autoconfig.Default(Discard),
)

// Config holds the keys under mail.
type Config struct {
	From          string
	SubjectPrefix string
}

// Validate is called at start-up.
func (c Config) Validate() error {
	if !strings.Contains(c.From, "@") {
		return errors.New("from must be a mail address")
	}
	return nil
}

// Sender sends one mail.
type Sender func(to, subject string)

// New returns a Sender. It works without fx too.
func New(c Config) Sender {
	return func(to, subject string) {
		fmt.Printf("mail from %s to %s: %s%s\n", c.From, to, c.SubjectPrefix, subject)
	}
}

// Discard returns a Sender that sends nothing.
func Discard() Sender { return func(string, string) {} }
