package properties

import (
	"errors"
	"strings"
)

// ErrInvalid matches, under errors.Is, every error about the configuration.
var ErrInvalid = errors.New("properties: invalid configuration")

type invalidError struct{ cause error }

// wrapInvalid wraps errors, one a line. It returns nil for none.
func wrapInvalid(cause error) error {
	if cause == nil {
		return nil
	}
	return invalidError{cause}
}

func (e invalidError) Error() string {
	text := e.cause.Error()
	if !strings.Contains(text, "\n") {
		return "properties: " + text
	}
	return ErrInvalid.Error() + ":\n  " + strings.ReplaceAll(text, "\n", "\n  ")
}

func (e invalidError) Unwrap() []error { return []error{ErrInvalid, e.cause} }
