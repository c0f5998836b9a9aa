// Package doctor connects to Redis one step at a time, to find the step that fails.
//
// It changes no server setting, leaves no key behind, and puts no password in a finding.
package doctor

import (
	"context"
	"fmt"
	"strings"

	"github.com/rediboot/rediboot/properties"
)

// Status is the severity of a finding.
type Status string

// An app works despite a warning, but not despite a failure.
const (
	OK      Status = "ok"
	Warning Status = "warn"
	Failure Status = "fail"
)

// Finding is the result of one check. Every warning and failure has a fix.
type Finding struct {
	Status Status `json:"status"`
	Check  string `json:"check"`
	Node   string `json:"node,omitempty"`
	Detail string `json:"detail"`
	Fix    string `json:"fix,omitempty"`
}

// Findings are in the order of the checks.
type Findings []Finding

// Count returns the number of findings with that status.
func (fs Findings) Count(status Status) int {
	n := 0
	for _, f := range fs {
		if f.Status == status {
			n++
		}
	}
	return n
}

// recorder collects the findings about one node, or about the whole deployment.
type recorder struct {
	node     string
	findings Findings
}

func (r *recorder) ok(check, format string, args ...any) {
	r.findings = append(r.findings, Finding{OK, check, r.node, fmt.Sprintf(format, args...), ""})
}

func (r *recorder) warn(check, detail, fix string) {
	r.findings = append(r.findings, Finding{Warning, check, r.node, detail, fix})
}

func (r *recorder) fail(check, detail, fix string) {
	r.findings = append(r.findings, Finding{Failure, check, r.node, detail, fix})
}

// diagnosticRun is one diagnosis of a deployment.
type diagnosticRun struct {
	recorder
	config   properties.Redis
	env      *properties.Environment
	instance string
	nodes    []*node
}

// Examine checks the deployment that env describes. An error means bad configuration.
func Examine(ctx context.Context, env *properties.Environment, instance string) (properties.Mode, Findings, error) {
	config, err := env.Redis(instance)
	if err != nil {
		return "", nil, err
	}
	run := &diagnosticRun{config: config, env: env, instance: instance}
	defer func() {
		for _, n := range run.nodes {
			n.close()
		}
	}()

	masters := run.findMasters(ctx)
	runConcurrently(masters, func(n *node) { n.checkMaster(ctx) })
	run.collect(masters, Failure)
	if run.findings.Count(Failure) == 0 {
		run.checkAsApp(ctx)
	}
	return config.Mode(), run.findings, nil
}

// key returns the full name of a property of this instance.
func (run *diagnosticRun) key(name string) string {
	if run.instance == "" {
		return "redis." + name
	}
	return "redis.instances." + run.instance + "." + name
}

// redactError returns the text of err without the arguments, and so the password, that Redis quotes when it does not know a command.
func redactError(err error) string {
	message, _, _ := strings.Cut(err.Error(), ", with args beginning with")
	return message
}

func containsAny(err error, texts ...string) bool {
	for _, t := range texts {
		if strings.Contains(err.Error(), t) {
			return true
		}
	}
	return false
}
