package main

import (
	"bytes"
	"encoding/json"
	"os"
	"strings"
	"testing"

	"github.com/google/jsonschema-go/jsonschema"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.yaml.in/yaml/v3"
)

func printSchema(t *testing.T, flags ...string) string {
	t.Helper()
	var out, errOut bytes.Buffer
	require.Zero(t, run(t.Context(), append([]string{"schema"}, flags...), &out, &errOut), errOut.String())
	return out.String()
}

func TestCommittedSchemaAndReferenceAreCurrent(t *testing.T) {
	for name, flags := range map[string][]string{"docs/rediboot.schema.json": nil, "docs/properties.md": {"--markdown"}} {
		committed, err := os.ReadFile("../../" + name)
		require.NoError(t, err)
		assert.Equal(t, printSchema(t, flags...), strings.ReplaceAll(string(committed), "\r\n", "\n"),
			"run: go run ./cmd/rediboot schema %s > %s", strings.Join(flags, " "), name)
	}
}

func TestEveryKeyIsDocumented(t *testing.T) {
	assert.NotContains(t, printSchema(t, "--markdown"), "|  |")
}

func TestSchemaAgreesWithTheLoader(t *testing.T) {
	var schema jsonschema.Schema
	require.NoError(t, json.Unmarshal([]byte(printSchema(t)), &schema))
	resolved, err := schema.Resolve(nil)
	require.NoError(t, err)
	validate := func(text string) error {
		var doc any
		require.NoError(t, yaml.Unmarshal([]byte(text), &doc))
		data, err := json.Marshal(doc)
		require.NoError(t, err)
		require.NoError(t, json.Unmarshal(data, &doc))
		return resolved.Validate(doc)
	}
	for _, c := range readCases(t, "config-cases.json", json.Unmarshal) {
		if text, ok := c.Files["application.yml"]; ok && c.Error == nil && !strings.HasPrefix(c.Name, "own-key") { // editors flag the app's own keys
			assert.NoError(t, validate(text), c.Name)
		}
	}
	for _, text := range []string{
		"redis: {pasword: x}",
		"redis: {port: sixty}",
		"spring: {data: {redis: {timeout: soon}}}",
		"spring.redis: {lettuce: {pool: {max-activ: 3}}}",
		"redis: {instances: {jobs: {hots: x}}}",
	} {
		assert.Error(t, validate(text), text)
	}
}
