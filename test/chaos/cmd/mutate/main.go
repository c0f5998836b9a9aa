// Command mutate shows that a chaos run fails when a safety mechanism is switched off. It runs
// in the module root, and takes the names of mutations, or none for all. See docs/chaos.md.
package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
)

func main() {
	if err := runMutations(os.Args[1:]); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func runMutations(names []string) error {
	mutations := listMutations()
	for _, name := range names {
		if !slices.ContainsFunc(mutations, func(m mutation) bool { return m.name == name }) {
			return fmt.Errorf("unknown mutation %q: docs/chaos.md lists them", name)
		}
	}
	var errs []error
	for _, m := range mutations {
		if len(names) > 0 && !slices.Contains(names, m.name) {
			continue
		}
		if violation, err := m.findViolation(); err != nil {
			errs = append(errs, fmt.Errorf("%s: %w", m.name, err))
		} else {
			fmt.Printf("%s: detected: %s", m.name, violation)
		}
	}
	return errors.Join(errs...)
}

// findViolation runs the faults without the mechanism, and returns the line of output that has the expected violation.
func (m mutation) findViolation() (string, error) {
	directory, err := os.MkdirTemp("", "rediboot-mutation-")
	if err != nil {
		return "", err
	}
	defer os.RemoveAll(directory)

	args := []string{"run"}
	if m.file != "" {
		overlay, err := m.writeOverlay(directory)
		if err != nil {
			return "", err
		}
		args = append(args, "-overlay", overlay)
	}
	args = append(args, "./test/chaos/cmd/chaos", "-topology", "sentinel", "-seed", "1", "-faults", "3", "-only", m.faults)
	if m.property != "" {
		args = append(args, "-set", m.property)
	}
	cmd := exec.Command("go", args...)
	cmd.Env = append(os.Environ(), "TMPDIR="+directory) // for the artifacts of the expected failure
	output, err := cmd.CombinedOutput()
	for line := range strings.Lines(string(output)) {
		if err != nil && strings.Contains(line, "violation: "+m.expected) {
			return line, nil
		}
	}
	return "", fmt.Errorf("the run did not report %q:\n%s", m.expected, output)
}

// writeOverlay returns the path of a file for the -overlay flag of the go command.
func (m mutation) writeOverlay(directory string) (string, error) {
	source, err := os.ReadFile(m.file)
	if err != nil {
		return "", err
	}
	if count := strings.Count(string(source), m.original); count != 1 {
		return "", fmt.Errorf("%s contains %q %d times: expected once", m.file, m.original, count)
	}
	mutatedPath, overlayPath := filepath.Join(directory, filepath.Base(m.file)), filepath.Join(directory, "overlay.json")
	overlay, err := json.Marshal(map[string]map[string]string{"Replace": {m.file: mutatedPath}})
	return overlayPath, errors.Join(err,
		os.WriteFile(mutatedPath, []byte(strings.Replace(string(source), m.original, m.replacement, 1)), 0o600),
		os.WriteFile(overlayPath, overlay, 0o600))
}
