package autoconfig

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path"
	"regexp"
	"runtime"
	"slices"
	"strings"

	"go.uber.org/dig"
	"go.uber.org/fx/fxevent"

	"github.com/rediboot/rediboot/factory"
)

// Failure says why an app cannot start and what to do about it. A starter may
// return one from a constructor or a start hook, and it is shown as it is.
type Failure struct {
	Description string
	// Action may be empty.
	Action string
	// Err is the cause, if there is one.
	Err error
}

// Error returns the description and, on a line of its own, the action.
func (f *Failure) Error() string {
	if f.Action == "" {
		return f.Description
	}
	return f.Description + "\nAction: " + f.Action
}

// Unwrap returns the cause.
func (f *Failure) Unwrap() error { return f.Err }

// dig's errors keep these facts only in their text. Without a match the message is less specific.
var (
	failedFunctionPattern    = regexp.MustCompile(`non-nil error from function "([^"]+)"\.(\S+)`)
	missingDependencyPattern = regexp.MustCompile(`missing dependencies for function "([^"]+)"\.(\S+)`)
	cycleMemberPattern       = regexp.MustCompile(`provided by "([^"]+)"\.(\S+)`)
	missingTypesPattern      = regexp.MustCompile(`^missing types?: `)
	providedTypePattern      = regexp.MustCompile(`cannot provide (\S+) from `)
	redisTypePattern         = regexp.MustCompile(`(?:\*factory\.Factory|redis\.UniversalClient)(?:\[name=("[^"]*")\])?(?: \(|;|$)`)
)

// explainError turns a start-up error into a description and an action, without the path through the graph.
func explainError(err error) *Failure {
	cause := dig.RootCause(err)
	if f, ok := errors.AsType[*Failure](cause); ok {
		return &Failure{f.Description, f.Action, cause}
	}
	if f, ok := errors.AsType[*factory.StartError](cause); ok {
		return &Failure{f.Description, f.Action, cause}
	}

	f := &Failure{Description: cause.Error(), Err: err}
	text := err.Error()
	switch {
	case dig.IsCycleDetected(err):
		var members []string
		for line := range strings.Lines(text) {
			if name := findFunctionName(cycleMemberPattern, line); name != "" && !slices.Contains(members, name) {
				members = append(members, name)
			}
		}
		f.Description = "there is a dependency cycle through " + cmp.Or(strings.Join(members, ", "), "annotated constructors")
		f.Action = "Remove one of its dependencies. The factory needs the app's *slog.Logger and customizers, so those cannot need Redis."
	case missingTypesPattern.MatchString(f.Description):
		types := missingTypesPattern.ReplaceAllString(f.Description, "")
		f.Description = fmt.Sprintf("%s needs %s, which nothing provides", cmp.Or(findFunctionName(missingDependencyPattern, text), "the app"), types)
		f.Action = "Add the module or the constructor that provides it."
		if m := redisTypePattern.FindStringSubmatch(types); m != nil {
			f.Action = "Add autoconfig.Redis to the app."
			if m[1] != "" {
				f.Action = fmt.Sprintf("Add autoconfig.Redis.For(%s) to the app, or correct the name.", m[1])
			}
		}
	case providedTypePattern.MatchString(text):
		f.Description = fmt.Sprintf("%s is provided twice: %v", providedTypePattern.FindStringSubmatch(text)[1], cause)
		f.Action = "Remove one of the constructors, or give them different names."
		if strings.HasPrefix(f.Description, "func(*") {
			f.Action = "Put the customizers in a value group, or list each with autoconfig.Customize."
		}
	case findFunctionName(failedFunctionPattern, text) != "":
		f.Description = fmt.Sprintf("%s failed: %v", findFunctionName(failedFunctionPattern, text), cause)
	case errors.Is(cause, context.DeadlineExceeded):
		f.Description = "the start timed out: " + f.Description
		f.Action = "Find the slow start hook in the debug log, or raise fx.StartTimeout."
	}
	return f
}

// findFunctionName returns the function that re finds in text, unless it is ours or one that fx made.
func findFunctionName(re *regexp.Regexp, text string) string {
	m := re.FindStringSubmatch(text)
	if m == nil || m[1] == "reflect" || path.Base(m[1]) == "autoconfig" {
		return ""
	}
	return path.Base(m[1]) + "." + m[2]
}

// printFailures prints a start-up error, on which Run would otherwise exit silently.
func printFailures(next fxevent.Logger) fxevent.Logger {
	return eventFunc(func(e fxevent.Event) {
		next.LogEvent(e)
		if started, ok := e.(*fxevent.Started); ok && started.Err != nil && isCalledByRun() {
			f := explainError(started.Err)
			fmt.Fprintf(os.Stderr, "\nAPPLICATION FAILED TO START\n\nDescription:\n%s\n", f.Description)
			if f.Action != "" {
				fmt.Fprintf(os.Stderr, "\nAction:\n%s\n", f.Action)
			}
		}
	})
}

// isCalledByRun distinguishes Run from a direct call of Start, whose caller gets the error and decides what to print.
func isCalledByRun() bool {
	pcs := make([]uintptr, 32)
	frames := runtime.CallersFrames(pcs[:runtime.Callers(0, pcs)])
	for more := true; more; {
		var frame runtime.Frame
		if frame, more = frames.Next(); frame.Function == "go.uber.org/fx.(*App).Run" {
			return true
		}
	}
	return false
}
