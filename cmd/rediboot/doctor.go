package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"github.com/rediboot/rediboot/cmd/rediboot/internal/doctor"
	"github.com/rediboot/rediboot/properties"
)

type doctorFlags struct {
	json, strict bool
	instance     string
	sections     []string
}

// diagnosis is the output of --json. Scripts rely on its names.
type diagnosis struct {
	Mode     properties.Mode `json:"mode"`
	Failures int             `json:"failures"`
	Warnings int             `json:"warnings"`
	Findings doctor.Findings `json:"findings"`
}

func newDoctorCommand() *cobra.Command {
	var flags doctorFlags
	cmd := &cobra.Command{
		Use:   "doctor [flags] [-- APP-ARGUMENTS]",
		Short: "Connect as the app would, check each step, and say how to fix what fails",
		Long: "Doctor reads the configuration as config does, and checks every server that it leads to.\n" +
			"It changes no setting and leaves no key. It exits with 1 if a check fails.",
		Example: "  rediboot doctor --strict -- --spring.profiles.active=prod",
		RunE: func(cmd *cobra.Command, args []string) error {
			env, err := loadEnvironment(cmd, args, flags.sections)
			if err != nil {
				return err
			}
			if _, err := explainInstance(env, flags.instance); err != nil {
				return deduplicateErrors(err)
			}
			ctx, stop := catchSignal(cmd.Context())
			mode, findings, err := doctor.Examine(ctx, env, flags.instance)
			err = cmp.Or(err, ctx.Err()) // an interrupted check says nothing about the server
			stop()
			if err != nil {
				return err
			}
			return flags.report(cmd.OutOrStdout(), env, diagnosis{mode, findings.Count(doctor.Failure), findings.Count(doctor.Warning), findings})
		},
	}
	cmd.Flags().BoolVar(&flags.json, "json", false, "print one JSON object")
	cmd.Flags().BoolVar(&flags.strict, "strict", false, "exit with 1 on warnings too")
	cmd.Flags().StringVar(&flags.instance, "instance", "", "check this named instance instead of the default one")
	addSectionFlag(cmd, &flags.sections)
	return cmd
}

func (f doctorFlags) report(w io.Writer, env *properties.Environment, d diagnosis) (err error) {
	if f.json {
		err = writeJSON(w, d)
	} else {
		_, err = io.WriteString(w, f.table(env, d))
	}
	switch {
	case err != nil:
		return err
	case d.Failures > 0:
		return errors.New("doctor: a check failed")
	case d.Warnings > 0 && f.strict:
		return errors.New("doctor: there are warnings, and --strict is set")
	default:
		return nil
	}
}

func (f doctorFlags) table(env *properties.Environment, d diagnosis) string {
	var out strings.Builder
	for _, note := range listNotes(env, f.instance) {
		fmt.Fprintf(&out, "- %s\n", note)
	}
	if instances := env.Instances(); f.instance == "" && len(instances) > 0 {
		fmt.Fprintf(&out, "- the instances %s are checked only with --instance\n", strings.Join(instances, ", "))
	}
	var nodes []string
	byNode := map[string]string{}
	for _, finding := range d.Findings {
		if finding.Node != "" && byNode[finding.Node] == "" {
			nodes = append(nodes, finding.Node)
		}
		byNode[finding.Node] += fmt.Sprintf("  %-4s  %-17s  %s\n", finding.Status, finding.Check, finding.Detail)
		if finding.Fix != "" {
			byNode[finding.Node] += fmt.Sprintf("%22sFix: %s\n", "", finding.Fix)
		}
	}
	for _, node := range append(nodes, "") {
		if lines := byNode[node]; lines != "" {
			fmt.Fprintf(&out, "\n%s\n%s", cmp.Or(node, "Deployment"), lines)
		}
	}
	fmt.Fprintf(&out, "\nFailures: %d. Warnings: %d.\n", d.Failures, d.Warnings)
	return out.String()
}
