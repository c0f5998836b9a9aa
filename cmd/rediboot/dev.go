package main

import (
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/rediboot/rediboot/redistest"
)

func newDevCommand() *cobra.Command {
	kinds := []string{
		string(redistest.KindStandalone), string(redistest.KindMasterReplica),
		string(redistest.KindSentinel), string(redistest.KindCluster),
	}
	var replicas int
	cmd := &cobra.Command{
		Use:   "dev " + strings.Join(kinds, "|"),
		Short: "Run local servers until Ctrl-C, and print the settings that reach them",
		Long: `Run local servers until Ctrl-C, and print the settings that reach them.

The servers listen on free ports of 127.0.0.1, need no password and keep no data.
The program is redis-server or valkey-server on PATH, or the one that REDISTEST_SERVER names.`,
		ValidArgs: kinds,
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) != 1 || !slices.Contains(kinds, args[0]) {
				return fmt.Errorf("name one topology: %s", strings.Join(kinds, ", "))
			}
			return nil
		},
		RunE: func(cmd *cobra.Command, args []string) error {
			var opts []redistest.Option
			if cmd.Flags().Changed("replicas") {
				opts = append(opts, redistest.WithReplicas(replicas))
			}
			ctx, stop := catchSignal(cmd.Context())
			defer stop()
			d, err := redistest.Start(ctx, redistest.Kind(args[0]), opts...)
			if ctx.Err() != nil && err != nil {
				return nil // Ctrl-C during the start
			}
			if err != nil {
				return err
			}
			defer d.Close()
			if _, err := fmt.Fprint(cmd.OutOrStdout(), describeDeployment(d)); err != nil {
				return err
			}
			<-ctx.Done()
			return nil
		},
	}
	cmd.Flags().IntVar(&replicas, "replicas", 0, "replicas of each master (default 1 for master-replica and sentinel, 0 for cluster)")
	return cmd
}

// describeDeployment returns text that can be pasted into a shell as it is.
func describeDeployment(d *redistest.Deployment) string {
	var text strings.Builder
	fmt.Fprintf(&text, "# %v, %s\n", d.Version(), d.Kind())
	masters := d.Masters()
	for _, s := range d.Servers() {
		role := "replica"
		if slices.Contains(masters, s) {
			role = "master"
		}
		fmt.Fprintf(&text, "#   %-8s %s\n", role, s)
	}
	for _, s := range d.Sentinels() {
		fmt.Fprintf(&text, "#   sentinel %s\n", s)
	}
	for _, variable := range d.Env() {
		fmt.Fprintf(&text, "export %s\n", variable)
	}
	text.WriteString("# Ready. Ctrl-C stops the servers and discards their data.\n")
	return text.String()
}
