package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"
	"unicode"

	"github.com/spf13/cobra"

	"github.com/rediboot/rediboot/properties"
)

type configFlags struct {
	json, showSecrets bool
	instance          string
	sections          []string
}

func newConfigCommand() *cobra.Command {
	var flags configFlags
	cmd := &cobra.Command{
		Use:   "config [flags] [-- APP-ARGUMENTS]",
		Short: "Print the values in effect, where each came from, and why the mode was selected",
		Long: "Config reads the files in the working directory, the environment and the arguments after --,\n" +
			"as the app would. It checks every instance and module, and opens no connection.",
		Example: "  rediboot config -- --spring.profiles.active=prod",
		RunE: func(cmd *cobra.Command, args []string) error {
			env, err := loadEnvironment(cmd, args, flags.sections)
			if err != nil {
				return err
			}
			return flags.print(cmd.OutOrStdout(), env)
		},
	}
	cmd.Flags().BoolVar(&flags.json, "json", false, "print one flat JSON object")
	cmd.Flags().BoolVar(&flags.showSecrets, "show-secrets", false, "print passwords instead of a mask")
	cmd.Flags().StringVar(&flags.instance, "instance", "", "print this named instance instead of the default one")
	addSectionFlag(cmd, &flags.sections)
	return cmd
}

// explainInstance returns the settings of an instance and of its modules, or all that is wrong with them.
func explainInstance(env *properties.Environment, instance string) ([]properties.Setting, error) {
	settings, err := env.Explain(instance)
	errs := []error{err}
	for _, m := range listModules() {
		more, err := m.explain(env, instance)
		settings, errs = append(settings, more...), append(errs, err)
	}
	return settings, errors.Join(errs...)
}

// listNotes returns the diagnostics of an instance and of its modules.
func listNotes(env *properties.Environment, instance string) []string {
	notes := env.Notes(instance)
	for _, m := range listModules() {
		notes = append(notes, m.listNotes(env, instance)...)
	}
	return notes
}

func (f configFlags) print(w io.Writer, env *properties.Environment) error {
	settings, err := explainInstance(env, f.instance)
	errs := []error{err}
	if f.instance == "" {
		for _, instance := range env.Instances() {
			_, err := explainInstance(env, instance)
			errs = append(errs, err)
		}
	}
	if err := errors.Join(errs...); err != nil {
		return deduplicateErrors(err)
	}
	r, err := env.Redis(f.instance)
	if err != nil {
		return err
	}
	if f.json {
		return writeJSON(w, f.buildFlatView(env, r, settings))
	}
	return f.printTable(w, env, r, settings)
}

// deduplicateErrors drops repeated lines: the default instance also reports the unknown keys of the named ones.
func deduplicateErrors(err error) error {
	var messages []string
	seen := map[string]bool{properties.ErrInvalid.Error() + ":": true}
	for line := range strings.SplitSeq(err.Error(), "\n") {
		if message := strings.TrimPrefix(strings.TrimSpace(line), "properties: "); !seen[line] && !seen[message] {
			seen[message], messages = true, append(messages, message)
		}
	}
	text := strings.Join(messages, "\n  ")
	if strings.Contains(text, "declares the section") {
		text += "\nPass --section NAME for each section that one of the app's own modules declares."
	}
	return fmt.Errorf("invalid configuration:\n  %s", text)
}

func (f configFlags) reveal(s properties.Secret) string {
	if f.showSecrets {
		return string(s)
	}
	return s.String()
}

func (f configFlags) printTable(w io.Writer, env *properties.Environment, r properties.Redis, settings []properties.Setting) error {
	var out strings.Builder
	fmt.Fprintf(&out, "Mode:\t%s\n", r.Mode())
	if addresses := r.Addresses(); len(addresses) > 0 {
		fmt.Fprintf(&out, "Addresses:\t%s\n", strings.Join(addresses, ", "))
	}
	fmt.Fprintf(&out, "Profiles:\t%s\n", strings.Join(env.Profiles(), ", "))
	if instances := env.Instances(); len(instances) > 0 {
		fmt.Fprintf(&out, "Instances:\t%s (see each with --instance)\n", strings.Join(instances, ", "))
	}
	out.WriteString("\n")
	for _, note := range listNotes(env, f.instance) {
		fmt.Fprintf(&out, "- %s\n", note)
	}
	out.WriteString("\nKEY\tVALUE\tORIGIN\n")
	for _, s := range settings {
		text := formatValue(s.Value)
		if secret, ok := s.Value.(properties.Secret); ok {
			text = f.reveal(secret)
		}
		if text == "" && s.Origin.Source == "" {
			continue
		}
		if text == "" || text != strings.TrimSpace(text) || strings.ContainsFunc(text, unicode.IsControl) {
			text = strconv.Quote(text)
		}
		fmt.Fprintf(&out, "%s\t%s\t%s\n", buildFullKey(f.instance, s.Key), text, s.Origin)
	}
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	_, err := io.WriteString(table, out.String())
	return errors.Join(err, table.Flush())
}

func buildFullKey(instance, key string) string {
	return properties.InstancePrefix(instance) + "." + key
}

func formatValue(value any) string {
	switch v := value.(type) {
	case nil:
		return ""
	case []string:
		return strings.Join(v, ",")
	default:
		return fmt.Sprint(v)
	}
}

// buildFlatView is the output of --json. Scripts rely on its names.
func (f configFlags) buildFlatView(env *properties.Environment, r properties.Redis, settings []properties.Setting) map[string]any {
	ms := func(d time.Duration) float64 { return float64(d) / float64(time.Millisecond) }
	list := func(items []string) []string { return append([]string{}, items...) } // Never null.
	origins, moduleValues := map[string]string{}, map[string]any{}
	for _, s := range settings {
		if s.Origin.Source != "" {
			origins[buildFullKey(f.instance, s.Key)] = s.Origin.String()
		}
		if s.Module != "" {
			moduleValues[s.Key] = jsonValue(s.Value)
		}
	}
	return map[string]any{
		"mode":                       r.Mode(),
		"addresses":                  list(r.Addresses()),
		"database":                   r.Database,
		"username":                   r.Username,
		"password":                   f.reveal(r.Password),
		"clientName":                 r.ClientName,
		"tls":                        r.TLS != nil,
		"timeoutMs":                  ms(r.Timeout),
		"connectTimeoutMs":           ms(r.ConnectTimeout),
		"shutdownTimeoutMs":          ms(r.ShutdownTimeout),
		"lazyConnect":                r.LazyConnect,
		"keyPrefix":                  r.KeyPrefix,
		"readFrom":                   r.ReadFrom,
		"readBalancing":              r.ReadBalancing,
		"sentinelMaster":             r.Sentinel.Master,
		"sentinelUsername":           r.Sentinel.Username,
		"sentinelPassword":           f.reveal(r.Sentinel.Password),
		"maxRedirects":               r.Cluster.MaxRedirects,
		"clusterRefreshPeriodMs":     ms(r.Cluster.RefreshPeriod),
		"dynamicRefreshSources":      !r.Cluster.SeedsOnly,
		"poolEnabled":                r.Pool.Enabled,
		"poolMaxActive":              r.Pool.MaxActive,
		"poolMaxIdle":                r.Pool.MaxIdle,
		"poolMinIdle":                r.Pool.MinIdle,
		"poolMaxWaitMs":              ms(r.Pool.MaxWait),
		"poolEvictionIntervalMs":     ms(r.Pool.EvictionInterval),
		"poolMaxIdleTimeMs":          ms(r.Pool.MaxIdleTime),
		"poolTestOnBorrow":           r.Pool.TestOnBorrow,
		"retryAttempts":              r.Retry.Attempts,
		"retryMinBackoffMs":          ms(r.Retry.MinBackoff),
		"retryMaxBackoffMs":          ms(r.Retry.MaxBackoff),
		"subscriptionsPerConnection": r.Subscriptions.PerConnection,
		"subscriptionPoolSize":       r.Subscriptions.PoolSize,
		"modules":                    moduleValues,
		"profiles":                   list(env.Profiles()),
		"instances":                  list(env.Instances()),
		"notes":                      listNotes(env, f.instance),
		"origins":                    origins,
	}
}

// jsonValue returns a value in the syntax of a configuration file.
func jsonValue(value any) any {
	if d, ok := value.(time.Duration); ok {
		return d.String()
	}
	return value
}

func writeJSON(w io.Writer, value any) error {
	enc := json.NewEncoder(w)
	enc.SetIndent("", "  ")
	enc.SetEscapeHTML(false)
	return enc.Encode(value)
}
