// Command rediboot explains and checks the Redis configuration of an app.
//
// Run it in the app's working directory, with the app's environment, and put
// the app's arguments after "--". It exits with 1 on any failure.
package main

import (
	"context"
	"fmt"
	"io"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/rediboot/rediboot/properties"
)

func main() { os.Exit(run(context.Background(), os.Args[1:], os.Stdout, os.Stderr)) }

// catchSignal returns a context that the first SIGINT or SIGTERM cancels, for work that must clean up.
// A second signal, or one after stop, ends the process at once, as it does in all other work.
func catchSignal(parent context.Context) (ctx context.Context, stop context.CancelFunc) {
	ctx, stop = signal.NotifyContext(parent, os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop)
	return ctx, stop
}

// run executes a command line and returns the exit status.
func run(ctx context.Context, args []string, stdout, stderr io.Writer) int {
	root := &cobra.Command{
		Use:           "rediboot",
		Short:         "Explain and check the Redis configuration of an app",
		SilenceUsage:  true,
		SilenceErrors: true,
	}
	root.AddCommand(
		newConfigCommand(),
		newDoctorCommand(),
		newSchemaCommand(),
		newDevCommand(),
	)
	root.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		return fmt.Errorf("%w\nSee %s --help. The app's own arguments go after --", err, cmd.CommandPath())
	})
	root.SetArgs(args)
	root.SetOut(stdout)
	root.SetErr(stderr)
	if err := root.ExecuteContext(ctx); err != nil {
		_, _ = fmt.Fprintln(stderr, err)
		return 1
	}
	return 0
}

// loadEnvironment loads the configuration as the app would, given the arguments after "--".
// It accepts the sections of the built-in modules and appSections, and no other.
func loadEnvironment(cmd *cobra.Command, args, appSections []string) (*properties.Environment, error) {
	if len(args) > 0 && cmd.ArgsLenAtDash() != 0 {
		return nil, fmt.Errorf("put the app's arguments after --, as in: %s -- --redis.host=cache", cmd.CommandPath())
	}
	env, err := properties.Load(properties.WithArgs(args...))
	if err != nil {
		return nil, err
	}
	var builtIn []string
	for _, m := range listModules() {
		builtIn = append(builtIn, m.name)
	}
	return env.WithSections(builtIn...).WithOnlySections(appSections...), nil
}
