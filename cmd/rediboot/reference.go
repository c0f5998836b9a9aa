package main

import (
	"cmp"
	"fmt"
	"io"
	"strings"

	"github.com/rediboot/rediboot/properties"
)

const referenceHead = `# Properties

<!-- Made by "go run ./cmd/rediboot schema --markdown". To change a line, edit the doc tag of its field. -->

Every key goes under 'redis', 'spring.data.redis' or 'spring.redis'. A named instance takes the same keys under
'redis.instances.<name>'. As a variable, 'redis.pool.max-active' is 'REDIS_POOL_MAXACTIVE' or 'REDIS_POOL_MAX_ACTIVE'.
[Configuration](configuration.md) gives the sources and the syntax of values.
`

// writeReference writes docs/properties.md, with a table for each section.
func writeReference(w io.Writer, settings []properties.Setting) error {
	var out strings.Builder
	out.WriteString(strings.ReplaceAll(referenceHead, "'", "`"))
	previous := ""
	for _, s := range settings {
		section, _, nested := strings.Cut(s.Key, ".")
		if !nested {
			section = "General"
		} else if s.Module != "" {
			section += " module"
		}
		if section != previous {
			fmt.Fprintf(&out, "\n## %s\n\n| Key | Type | Default | Meaning |\n|---|---|---|---|\n", section)
			previous = section
		}
		doc := strings.ReplaceAll(s.Doc, "|", `\|`)
		if len(s.Aliases) > 0 {
			doc += " Also " + formatCode(s.Aliases...) + "."
		}
		fmt.Fprintf(&out, "| %s | %s | %s | %s |\n", formatCode(s.Key), s.Type, cmp.Or(formatCode(formatValue(s.Value)), "unset"), doc)
	}
	out.WriteString("\n## Spring keys with no effect\n\nThese are accepted, so that a Java service can share the file.\n\n")
	for _, key := range properties.InertKeys() {
		fmt.Fprintf(&out, "- %s\n", formatCode(key))
	}
	_, err := io.WriteString(w, out.String())
	return err
}

func formatCode(texts ...string) string {
	if texts[0] == "" {
		return ""
	}
	return "`" + strings.Join(texts, "`, `") + "`"
}
