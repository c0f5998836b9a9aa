// Package format reads files, arguments, variables and maps into trees. Every
// scalar keeps the text it was written with, and no error quotes a value.
package format

import (
	"bytes"
	"encoding/xml"
	"errors"
	"fmt"
	"io"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/rediboot/rediboot/properties/internal/tree"
)

// MaxDocuments bounds the documents of one file.
const MaxDocuments = 1000

// Extensions lists the file formats, lowest precedence first.
func Extensions() []string { return []string{".yaml", ".yml", ".xml", ".properties"} }

// Parse returns the documents of a file in the format that ext names.
func Parse(b *tree.Builder, name, ext string, data []byte) ([]*tree.Node, error) {
	data, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	if bytes.IndexByte(data, 0) >= 0 {
		return nil, fmt.Errorf("%s: the file is not text; save it as UTF-8", name)
	}
	switch strings.ToLower(ext) {
	case ".yml", ".yaml":
		return parseYAML(b, name, data)
	case ".properties":
		return parseProperties(b, name, string(data))
	case ".xml":
		return parseXML(b, name, data)
	default:
		return nil, fmt.Errorf("%s: unknown format; end a directory with a slash, or add a hint such as [.yaml] or [.properties]", name)
	}
}

func addDocument(docs []*tree.Node, at tree.Origin) ([]*tree.Node, error) {
	if len(docs) == MaxDocuments {
		return nil, fmt.Errorf("%s: the file passes the limit of %d documents", at, MaxDocuments)
	}
	return append(docs, &tree.Node{Origin: at}), nil
}

// parseXML reads the XML form of java.util.Properties.
func parseXML(b *tree.Builder, name string, data []byte) ([]*tree.Node, error) {
	root, dec := &tree.Node{}, xml.NewDecoder(bytes.NewReader(data))
	for {
		token, err := dec.Token()
		line, _ := dec.InputPos()
		at := tree.Origin{Source: name, Line: line}
		if errors.Is(err, io.EOF) {
			return []*tree.Node{root}, nil
		}
		if start, ok := token.(xml.StartElement); ok && start.Name.Local == "entry" {
			var entry struct {
				Key  string `xml:"key,attr"`
				Text string `xml:",chardata"`
			}
			if err = dec.DecodeElement(&entry, &start); err == nil {
				if err := b.Put(root, entry.Key, entry.Text, tree.Plain, at); err != nil {
					return nil, err
				}
			}
		}
		if err != nil {
			return nil, fmt.Errorf("%s: not well-formed XML in UTF-8", at)
		}
	}
}
