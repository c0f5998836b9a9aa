package chaos

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

// saveArtifacts writes the history and all logs to a new directory, and returns its path. The workers must have exited.
func (r *run) saveArtifacts(h history) (string, error) {
	directory, err := os.MkdirTemp("", "rediboot-chaos-")
	if err != nil {
		return "", err
	}
	header := "times count from " + time.Now().Add(-r.pool.config.getElapsed()).Format(time.StampMilli) + "\n"
	files := map[string]string{
		"holds.txt":   header + formatLines(h.holds),
		"writes.txt":  header + formatLines(h.writes),
		"workers.log": header + r.pool.log.String(),
	}
	for _, s := range slices.Concat(r.deployment.Servers(), r.deployment.Sentinels()) {
		files[strings.ReplaceAll(s.Addr(), ":", "-")+".log"] = s.Log()
	}
	for name, content := range files {
		err = errors.Join(err, os.WriteFile(filepath.Join(directory, name), []byte(content), 0o600))
	}
	return directory, err
}

func formatLines[T fmt.Stringer](elements []T) string {
	var text strings.Builder
	for _, element := range elements {
		fmt.Fprintln(&text, element)
	}
	return text.String()
}
