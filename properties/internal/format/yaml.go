package format

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/rediboot/rediboot/properties/internal/tree"
)

const quoteAdvice = "put quotes around a value that starts with a sign such as * & ! % @ { or ["

var yamlError = regexp.MustCompile(`(?s)^(?:yaml: )?(?:line (\d+): )?(.*)$`)

func parseYAML(b *tree.Builder, name string, data []byte) ([]*tree.Node, error) {
	var docs []*tree.Node
	r, dec := yamlReader{b, name}, yaml.NewDecoder(bytes.NewReader(data))
	for {
		var doc yaml.Node
		err := dec.Decode(&doc)
		if errors.Is(err, io.EOF) {
			return docs, nil
		}
		if err != nil {
			return nil, syntaxError(name, err)
		}
		top := doc.Content[0]
		if top.ShortTag() == "!!null" {
			continue
		}
		if top.Kind != yaml.MappingNode {
			return nil, fmt.Errorf(`%s: a document must consist of "key: value" lines, with a space after the colon`, r.at(top))
		}
		if docs, err = addDocument(docs, r.at(top)); err != nil {
			return nil, err
		}
		if err := r.mapping(docs[len(docs)-1], top); err != nil {
			return nil, err
		}
	}
}

// syntaxError rewords the parser's error, which quotes an unknown alias: that may be a password starting with *.
func syntaxError(name string, err error) error {
	m := yamlError.FindStringSubmatch(err.Error())
	if m[1] != "" {
		name += ":" + m[1]
	}
	switch {
	case strings.Contains(m[2], "unknown anchor"):
		m[2] = "an alias has no anchor; " + quoteAdvice
	case strings.Contains(m[2], "cannot start any token"):
		m[2] += "; indent with spaces, not tabs, and " + quoteAdvice
	case strings.Contains(m[2], "UTF-8"):
		m[2] += "; save the file as UTF-8"
	}
	return fmt.Errorf("%s: invalid YAML: %s", name, m[2])
}

type yamlReader struct {
	*tree.Builder
	name string
}

func (r yamlReader) at(y *yaml.Node) tree.Origin { return tree.Origin{Source: r.name, Line: y.Line} }

func resolveAlias(y *yaml.Node) *yaml.Node {
	if y.Kind == yaml.AliasNode {
		return y.Alias
	}
	return y
}

func (r yamlReader) value(n *tree.Node, y *yaml.Node, at tree.Origin) error {
	y = resolveAlias(y)
	// YAML reads an unquoted !secret or &secret as a mark on an empty value.
	if !strings.HasPrefix(y.ShortTag(), "!!") || y.Kind == yaml.ScalarNode && y.Value == "" &&
		(y.Anchor != "" && y.Style == 0 || y.Style == yaml.TaggedStyle && y.Tag != "!!null" && y.Tag != "!!str") {
		return fmt.Errorf("%s: the value of %s reads as a YAML tag or anchor; %s", at, tree.Printable(n.Key()), quoteAdvice)
	}
	switch {
	case y.Kind == yaml.MappingNode && len(y.Content) > 0:
		return r.mapping(n, y)
	case y.Kind == yaml.SequenceNode && len(y.Content) > 0:
		n.Clear()
		for i, item := range y.Content {
			child, err := r.Add(n, r.at(item), tree.Index(i))
			if err != nil {
				return err
			}
			if err := r.value(child, item, r.at(item)); err != nil {
				return err
			}
		}
	case y.ShortTag() == "!!null":
		n.Assign("", tree.Plain, at)
	default:
		n.Assign(y.Value, tree.Plain, at)
	}
	return r.ConsumeNodeBudget(len(y.Value)/256, at)
}

type yamlPair struct{ key, value *yaml.Node }

func (r yamlReader) mapping(n *tree.Node, y *yaml.Node) error {
	pairs, err := r.pairs(y, 0)
	if err != nil {
		return err
	}
	for _, p := range pairs {
		path := tree.Split(p.key.Value)
		if len(path) == 0 {
			path = []tree.Segment{{Name: p.key.Value, Exact: true}}
		}
		child, err := r.Add(n, r.at(p.key), path...)
		if err != nil {
			return err
		}
		if err := r.value(child, p.value, r.at(p.key)); err != nil {
			return err
		}
	}
	return nil
}

// pairs returns the entries of a mapping, lowest precedence first, with its merge keys applied.
func (r yamlReader) pairs(y *yaml.Node, depth int) ([]yamlPair, error) {
	if depth > tree.MaxDepth {
		return nil, fmt.Errorf("%s: merge keys are nested past the limit of %d levels", r.at(y), tree.MaxDepth)
	}
	var own, inherited []yamlPair
	var merges []*yaml.Node
	seen := make(map[string]int, len(y.Content)/2)
	for i := 0; i < len(y.Content); i += 2 {
		key, value := resolveAlias(y.Content[i]), y.Content[i+1]
		switch line, twice := seen[key.Value]; {
		case key.Kind != yaml.ScalarNode:
			return nil, fmt.Errorf("%s: a key must be text; %s", r.at(key), quoteAdvice)
		case key.ShortTag() == "!!merge" && resolveAlias(value).Kind == yaml.SequenceNode:
			merges = append(merges, resolveAlias(value).Content...)
		case key.ShortTag() == "!!merge":
			merges = append(merges, value)
		case twice:
			return nil, fmt.Errorf("%s: duplicate key %s, first set on line %d", r.at(key), tree.Printable(key.Value), line)
		default:
			seen[key.Value], own = key.Line, append(own, yamlPair{key, value})
		}
	}
	for _, merge := range merges {
		if resolveAlias(merge).Kind != yaml.MappingNode {
			return nil, fmt.Errorf("%s: << takes a mapping or a list of mappings", r.at(merge))
		}
		pairs, err := r.pairs(resolveAlias(merge), depth+1)
		if err != nil {
			return nil, err
		}
		if err := r.ConsumeNodeBudget(1+len(pairs), r.at(merge)); err != nil {
			return nil, err
		}
		for _, p := range pairs {
			if _, taken := seen[p.key.Value]; !taken {
				seen[p.key.Value], inherited = p.key.Line, append(inherited, p)
			}
		}
	}
	return append(inherited, own...), nil
}
