package main

import (
	"encoding/json"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/google/jsonschema-go/jsonschema"
	"github.com/spf13/cobra"

	"github.com/rediboot/rediboot/properties"
)

func newSchemaCommand() *cobra.Command {
	var markdown bool
	var appSections []string
	cmd := &cobra.Command{
		Use:     "schema",
		Short:   "Print a JSON Schema of application.yml, for editors",
		Example: "  rediboot schema > rediboot.schema.json",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			settings, err := explainInstance(nil, "")
			if err != nil {
				return err
			}
			if markdown {
				return writeReference(cmd.OutOrStdout(), settings)
			}
			schema, err := buildSchema(settings, appSections)
			if err != nil {
				return err
			}
			return writeJSON(cmd.OutOrStdout(), schema)
		},
	}
	cmd.Flags().BoolVar(&markdown, "markdown", false, "print a reference page of every key instead")
	addSectionFlag(cmd, &appSections)
	return cmd
}

// buildSchema completes and checks the Redis keys, and leaves the rest of the file open.
func buildSchema(settings []properties.Setting, appSections []string) (*jsonschema.Schema, error) {
	instance := newClosedSection()
	for _, s := range settings {
		for _, key := range append([]string{s.Key}, s.Aliases...) {
			leaf, err := buildLeafSchema(s)
			if err != nil {
				return nil, err
			}
			putSchema(instance, key, leaf)
		}
	}
	for _, key := range properties.InertKeys() {
		putSchema(instance, key, &jsonschema.Schema{Description: "A Spring Boot key with no effect in rediboot."})
	}
	for _, name := range appSections {
		if name != "" && instance.Properties[name] == nil {
			putSchema(instance, name, &jsonschema.Schema{Description: "The section of one of the app's modules."})
		}
	}
	redis := newClosedSection()
	for name := range instance.Properties {
		putSchema(redis, name, &jsonschema.Schema{Ref: "#/definitions/instance/properties/" + name})
	}
	putSchema(redis, "instances", &jsonschema.Schema{
		Description:          "Further servers, by name. Each takes the same keys and inherits nothing.",
		AdditionalProperties: &jsonschema.Schema{Ref: "#/definitions/instance"},
	})
	allowRelaxedNames(instance)
	allowRelaxedNames(redis)

	ref := func() *jsonschema.Schema { return &jsonschema.Schema{Ref: "#/definitions/redis"} }
	open := func(keys map[string]*jsonschema.Schema) *jsonschema.Schema {
		return &jsonschema.Schema{Properties: keys}
	}
	data := func() *jsonschema.Schema { return open(map[string]*jsonschema.Schema{"redis": ref()}) }
	return &jsonschema.Schema{
		Schema:      "http://json-schema.org/draft-07/schema#",
		Title:       "rediboot configuration",
		Definitions: map[string]*jsonschema.Schema{"instance": instance, "redis": redis},
		Properties: map[string]*jsonschema.Schema{
			"redis": ref(), "spring.redis": ref(), "spring.data.redis": ref(), "spring.data": data(),
			"spring": open(map[string]*jsonschema.Schema{"redis": ref(), "data.redis": ref(), "data": data()}),
		},
	}, nil
}

func newClosedSection() *jsonschema.Schema {
	return &jsonschema.Schema{
		Types:                []string{"object", "null"},
		Properties:           map[string]*jsonschema.Schema{},
		PatternProperties:    map[string]*jsonschema.Schema{},
		AdditionalProperties: &jsonschema.Schema{Not: &jsonschema.Schema{}},
	}
}

// putSchema adds a key, and its parent sections.
func putSchema(section *jsonschema.Schema, key string, leaf *jsonschema.Schema) {
	name, rest, nested := strings.Cut(key, ".")
	old := section.Properties[name]
	switch {
	case old == nil && nested:
		section.Properties[name] = newClosedSection()
	case old == nil:
		section.Properties[name] = leaf
	case !nested: // A section that may also be a value, as ssl is.
		old.Types = append(old.Types, "boolean", "string")
	}
	if nested {
		putSchema(section.Properties[name], rest, leaf)
	}
}

// allowRelaxedNames lets other forms of a name, and dotted keys that start with it, pass unchecked in section and under it.
func allowRelaxedNames(section *jsonschema.Schema) {
	if len(section.Properties) == 0 {
		return
	}
	var patterns []string
	for _, name := range slices.Sorted(maps.Keys(section.Properties)) {
		patterns = append(patterns, buildRelaxedPattern(name))
		allowRelaxedNames(section.Properties[name])
	}
	section.PatternProperties = map[string]*jsonschema.Schema{`^(` + strings.Join(patterns, "|") + `)([.\[]|$)`: {}}
}

// buildRelaxedPattern matches max-active, max_active, maxActive and maxactive.
func buildRelaxedPattern(name string) string {
	words := strings.Split(name, "-")
	for i, word := range words {
		words[i] = regexp.QuoteMeta(word)
		if i > 0 && word != "" && 'a' <= word[0] && word[0] <= 'z' {
			words[i] = "[" + word[:1] + strings.ToUpper(word[:1]) + "]" + words[i][1:]
		}
	}
	return strings.Join(words, "[-_]?")
}

func buildLeafSchema(s properties.Setting) (*jsonschema.Schema, error) {
	// Any value may be text, since it may hold a placeholder. The pattern says what other text fits.
	leaf := &jsonschema.Schema{Description: s.Doc}
	switch s.Type {
	case "integer":
		leaf.Types, leaf.Pattern = []string{"integer", "string", "null"}, `\$\{|^\s*[+-]?(\d+|0[xX][0-9a-fA-F]+)\s*$`
	case "boolean":
		leaf.Types, leaf.Pattern = []string{"boolean", "integer", "string", "null"}, `\$\{|^(true|True|TRUE|false|False|FALSE|[oO]n|ON|[oO]ff|OFF|[yY]es|YES|[nN]o|NO|0|1)$`
	case "duration":
		leaf.Types, leaf.Pattern = []string{"integer", "string", "null"}, `\$\{|^[+-]?(\d*|([\d.]+([nuµmNUM]?[sS]|[mhdMHD]))+|[pP][-+\d.,dthmsDTHMS]+)$`
	case "list":
		leaf.Types = []string{"array", "string", "null"}
	case "map":
		leaf.Types = []string{"object", "null"}
	default:
		leaf.Types = []string{"string", "number", "boolean", "null"}
	}
	if formatValue(s.Value) == "" {
		return leaf, nil
	}
	var err error
	leaf.Default, err = json.Marshal(jsonValue(s.Value))
	return leaf, err
}
