// Package secrets_test checks that no exported type of a public package prints a secret.
package secrets_test

import (
	"bytes"
	"crypto/ed25519"
	"crypto/tls"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"go/token"
	"go/types"
	"log/slog"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/rediboot/rediboot/internal/testutil"
	"github.com/rediboot/rediboot/internal/testutil/gotool"
)

func TestMain(m *testing.M) { testutil.Main(m) }

const secret = "marker-secret"

func newSecretTLSConfig() *tls.Config {
	return &tls.Config{Certificates: []tls.Certificate{{PrivateKey: ed25519.PrivateKey(secret)}}}
}

func containsSecret(output string) bool {
	return slices.ContainsFunc([]string{
		secret, fmt.Sprintf("%x", secret), fmt.Sprintf("%X", secret), strings.Trim(fmt.Sprintf("%d", []byte(secret)), "[]"),
		base64.StdEncoding.EncodeToString([]byte(secret[:12])),
	}, func(encoded string) bool { return strings.Contains(output, encoded) })
}

// findLeaks returns the formats whose output for value contains the secret.
func findLeaks(value any) (leaks []string) {
	check := func(format, output string) {
		if containsSecret(output) {
			leaks = append(leaks, format)
		}
	}
	for _, verb := range "vTtbcdoOqxXUeEfFgGspw" {
		// For %p and %w, fmt prints the fields of a non-pointer without calling any method. go vet rejects both.
		isPointer := reflect.TypeOf(value).Kind() == reflect.Pointer
		if (verb == 'p' || verb == 'w') && !isPointer {
			continue
		}
		for _, flag := range []string{"", "+", "#"} {
			format := "%" + flag + string(verb)
			check(format, fmt.Sprintf(format, value))
			if verb != 'p' {
				check(format+" in an exported field", fmt.Sprintf(format, struct{ Value any }{value}))
			}
			if verb != 'p' && isPointer {
				check(format+" in an unexported field", fmt.Sprintf(format, struct{ value any }{value}))
			}
		}
	}
	var text, object bytes.Buffer
	slog.New(slog.NewTextHandler(&text, nil)).Info("", "value", value)
	slog.New(slog.NewJSONHandler(&object, nil)).Info("", "value", value)
	check("slog text", text.String())
	check("slog JSON", object.String())
	encoded, err := json.Marshal(value)
	check("JSON", fmt.Sprint(string(encoded), err))
	return leaks
}

func TestNoExportedTypePrintsASecret(t *testing.T) {
	assert.NotEmpty(t, findLeaks(struct{ Password string }{secret}), "the check must detect a plain string")

	sampledTypes := map[string]bool{}
	for _, sample := range buildSamples(t) {
		assert.Empty(t, findLeaks(sample), "%T prints the secret", sample)
		sampleType := reflect.TypeOf(sample)
		if sampleType.Kind() == reflect.Pointer {
			sampleType = sampleType.Elem()
		}
		name, _, _ := strings.Cut(sampleType.Name(), "[")
		sampledTypes[sampleType.PkgPath()+"."+name] = true
	}

	required := listTypesThatExposeSecrets(t)
	assert.Contains(t, required, "github.com/rediboot/rediboot/factory.Config")
	for _, name := range required {
		assert.True(t, sampledTypes[name], "fmt or JSON can reach a secret in %s: add a value to buildSamples", name)
	}
}

// listTypesThatExposeSecrets returns the exported types of all public packages in which fmt or JSON can reach a secret.
func listTypesThatExposeSecrets(t *testing.T) (names []string) {
	t.Helper()
	gotool.TrackSources(t, "../..")
	paths := strings.Fields(gotool.Run(t, "list", "-find", "-f", `{{if and .GoFiles (ne .Name "main")}}{{.ImportPath}}{{end}}`, "../../..."))
	paths = slices.DeleteFunc(paths, func(path string) bool {
		return strings.Contains(path, "/internal/") || strings.Contains(path, "/test/")
	})
	importer := gotool.NewImporter(t, token.NewFileSet(), paths)
	for _, path := range paths {
		pkg, err := importer.Import(path)
		if !assert.NoError(t, err) {
			continue
		}
		for _, name := range pkg.Scope().Names() {
			if object, ok := pkg.Scope().Lookup(name).(*types.TypeName); ok && object.Exported() && exposesSecret(object.Type(), 1, nil) {
				named, _ := types.Unalias(object.Type()).(*types.Named)
				names = append(names, named.Obj().Pkg().Path()+"."+named.Obj().Name())
			}
		}
	}
	return names
}

// exposesSecret reports whether printing a value of type t can reach a secret. JSON follows every
// exported pointer. fmt follows one nested pointer, when the verb is invalid for a pointer.
func exposesSecret(t types.Type, pointerBudget int, ancestors []types.Type) bool {
	t = types.Unalias(t)
	if slices.Contains(ancestors, t) {
		return false
	}
	ancestors = append(ancestors, t)
	switch t.String() {
	case "github.com/rediboot/rediboot/properties.Secret", "github.com/rediboot/rediboot/properties/internal/tree.Node",
		"github.com/redis/go-redis/v9.Options", "crypto/tls.Certificate":
		return true
	}
	switch underlying := t.Underlying().(type) {
	case *types.Pointer:
		return pointerBudget > 0 && exposesSecret(underlying.Elem(), pointerBudget-1, ancestors)
	case *types.Struct:
		for field := range underlying.Fields() {
			fieldType := field.Type()
			if pointer, ok := fieldType.(*types.Pointer); ok && field.Exported() && pointerBudget > 0 {
				fieldType = pointer.Elem()
			}
			if exposesSecret(fieldType, pointerBudget, ancestors) {
				return true
			}
		}
	case *types.Chan:
	case interface{ Elem() types.Type }: // a slice, array or map
		return exposesSecret(underlying.Elem(), pointerBudget, ancestors)
	}
	return false
}
