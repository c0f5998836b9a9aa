// Package docs_test checks the manual: its Go snippets type-check and its link targets exist.
package docs_test

import (
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"maps"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rediboot/rediboot/internal/testutil/gotool"
)

var (
	goSnippet     = regexp.MustCompile("(?s)```go\n(.*?)```")
	packageClause = regexp.MustCompile(`(?m)^package `)
)

func readPages(t *testing.T) map[string]string {
	t.Helper()
	names, err := filepath.Glob("*.md")
	require.NoError(t, err)
	texts := map[string]string{}
	for _, name := range append(names, "../README.md", "../CHANGELOG.md") {
		text, err := os.ReadFile(name)
		require.NoError(t, err)
		texts[name] = string(text)
	}
	return texts
}

// listImplicitImports maps the package names that a snippet may use without an import to their paths.
func listImplicitImports(t *testing.T) map[string]string {
	t.Helper()
	own := gotool.Run(t, "list", "-find", "-f", `{{if ne .Name "main"}}{{.ImportPath}}{{end}}`, "../...")
	paths := map[string]string{"redis": "github.com/redis/go-redis/v9"}
	for importPath := range strings.FieldsSeq(own + `
		bytes context crypto/rand crypto/tls embed encoding/xml io/fs encoding/gob encoding/json errors flag fmt io iter log log/slog net net/http os
		slices strconv strings sync testing time go.uber.org/fx go.uber.org/fx/fxtest github.com/spf13/cobra
		github.com/spf13/viper github.com/stretchr/testify/require go.opentelemetry.io/otel/metric go.opentelemetry.io/otel/trace`) {
		if !strings.Contains(importPath, "/internal/") {
			paths[path.Base(importPath)] = importPath
		}
	}
	return paths
}

// parseSnippet parses the snippet that starts at line of page.
// One without a package clause gets that and its imports.
func parseSnippet(t *testing.T, fileSet *token.FileSet, page string, line int, snippet string, implicitImports map[string]string) *ast.File {
	t.Helper()
	header, source := "", fmt.Sprintf("//line %s:%d\n%s", page, line, snippet)
	if !packageClause.MatchString(snippet) {
		header = "package snippet\n"
		file, err := parser.ParseFile(token.NewFileSet(), "", header+source, 0)
		require.NoError(t, err)
		imports := map[string]bool{}
		for node := range ast.Preorder(file) {
			if selector, ok := node.(*ast.SelectorExpr); ok {
				if name, ok := selector.X.(*ast.Ident); ok && name.Obj == nil && implicitImports[name.Name] != "" {
					imports[fmt.Sprintf("import %q\n", implicitImports[name.Name])] = true
				}
			}
		}
		header += strings.Join(slices.Collect(maps.Keys(imports)), "")
	}
	file, err := parser.ParseFile(fileSet, page, header+source, parser.SkipObjectResolution)
	require.NoError(t, err)
	return file
}

func listImports(t *testing.T, files []*ast.File) (paths []string) {
	t.Helper()
	for _, file := range files {
		for _, spec := range file.Imports {
			importPath, err := strconv.Unquote(spec.Path.Value)
			require.NoError(t, err)
			require.NotContains(t, importPath, "/internal/", "a reader cannot import it")
			paths = append(paths, importPath)
		}
	}
	slices.Sort(paths)
	return slices.Compact(paths)
}

func TestGoSnippetsTypeCheck(t *testing.T) {
	gotool.TrackSources(t, "..")
	fileSet, implicitImports := token.NewFileSet(), listImplicitImports(t)
	var files []*ast.File
	for page, text := range readPages(t) {
		for _, match := range goSnippet.FindAllStringSubmatchIndex(text, -1) {
			line := 1 + strings.Count(text[:match[2]], "\n")
			files = append(files, parseSnippet(t, fileSet, page, line, text[match[2]:match[3]], implicitImports))
		}
	}
	require.NotEmpty(t, files)

	config := types.Config{Importer: gotool.NewImporter(t, fileSet, listImports(t, files)), Error: func(err error) { t.Error(err) }}
	for _, file := range files {
		_, _ = config.Check(file.Name.Name, fileSet, []*ast.File{file}, nil) // config.Error reports each error
	}
}

func TestLinkTargetsExist(t *testing.T) {
	pages := readPages(t)
	for name, text := range pages {
		prose := regexp.MustCompile("(?s)```.*?```|`[^`]*`").ReplaceAllString(text, "")
		for _, match := range regexp.MustCompile(`\]\(([^):#]+)(#[^)]*)?\)`).FindAllStringSubmatch(prose, -1) {
			_, err := os.Stat(filepath.Join(filepath.Dir(name), match[1]))
			assert.NoError(t, err, name)
		}
		if filepath.Dir(name) == "." {
			assert.Contains(t, pages["../README.md"], "(docs/"+name+")", "the README lists every page")
		}
	}
}
