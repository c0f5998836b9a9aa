package loader

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/rediboot/rediboot/properties/internal/format"
	"github.com/rediboot/rediboot/properties/internal/tree"
)

// location is one entry of spring.config.location, additional-location or import.
type location struct {
	// from says where it was written.
	from     string
	optional bool
	// scheme is empty for a file or directory.
	scheme string
	text   string
	hint   string
	base   File
}

var (
	locationScheme = regexp.MustCompile(`^([a-zA-Z][\w+.*-]+):`)
	locationHint   = regexp.MustCompile(`\[(\.\w+)\]$`)
)

func parseLocation(text, from string, importer File) location {
	loc := location{from: from, base: File{path.Dir(importer.Path), importer.Packaged}}
	text, loc.optional = strings.CutPrefix(text, "optional:")
	if m := locationHint.FindStringSubmatch(text); m != nil {
		text, loc.hint = strings.TrimSuffix(text, m[0]), m[1]
	}
	if m := locationScheme.FindStringSubmatch(text); m != nil && m[1] != "file" && m[1] != "classpath" {
		text, loc.scheme = text[len(m[0]):], m[1]
	}
	loc.text = filepath.ToSlash(text)
	return loc
}

// open loads what a location holds for one profile, highest precedence first.
func (l *loader) open(loc location, profile string) ([]*document, error) {
	var docs []*document
	var err error
	switch {
	case loc.scheme == "":
		docs, err = l.openFiles(loc, profile)
	case profile != "":
	case loc.scheme == "configtree":
		docs, err = l.openTrees(loc)
	case loc.scheme == "env":
		docs, err = l.openVariable(loc)
	case loc.optional:
		l.notes = append(l.notes, fmt.Sprintf("%s: the optional %s: location is skipped, because that kind is not supported", loc.from, loc.scheme))
	default:
		// The rest of the location is left out, since a URL may hold a login.
		err = fmt.Errorf("%s: %s: locations are not supported; only file:, classpath:, configtree: and env: are", loc.from, loc.scheme)
	}
	if isNotExist(err) {
		if loc.optional || l.ignoreMissing || profile != "" {
			return nil, nil
		}
		return nil, fmt.Errorf("%s: %s: %w; put optional: before it if it may be absent", loc.from, loc.text, fs.ErrNotExist)
	}
	slices.Reverse(docs)
	return docs, err
}

// directories returns dir, or its subdirectories if its last element is *.
func (l *loader) directories(loc location, dir File) ([]File, error) {
	candidates := []File{dir}
	if strings.Contains(loc.text, "*") {
		if strings.Count(loc.text, "*") > 1 || path.Base(dir.Path) != "*" {
			return nil, fmt.Errorf("%s: %s: a location may have one *, as its last directory", loc.from, loc.text)
		}
		var err error
		if candidates, err = l.Files.list(dir.join("..")); err != nil {
			return nil, err
		}
	}
	var dirs []File
	for _, candidate := range candidates {
		info, err := l.Files.Stat(candidate)
		if err != nil && !isNotExist(err) {
			return nil, err
		}
		if err == nil && info.IsDir() {
			dirs = append(dirs, candidate)
		}
	}
	if len(dirs) == 0 {
		return nil, fs.ErrNotExist
	}
	return dirs, nil
}

func (l *loader) openFiles(loc location, profile string) ([]*document, error) {
	if profile != "" {
		profile = "-" + profile
	}
	dir, found := Locate(loc.text, loc.base), strings.HasSuffix(loc.text, "/")
	var names []string
	if found {
		for _, name := range l.names {
			for _, ext := range format.Extensions() {
				names = append(names, name+profile+ext)
			}
		}
	} else {
		name, ext := path.Base(dir.Path), ""
		if loc.hint == "" {
			ext = path.Ext(name)
		}
		names, dir = []string{strings.TrimSuffix(name, ext) + profile + ext}, dir.join("..")
		if info, err := l.Files.Stat(dir.join(name)); err == nil && info.IsDir() {
			return nil, fmt.Errorf("%s: %s is a directory, so it must end with a slash", loc.from, loc.text)
		}
	}
	dirs, err := l.directories(loc, dir)
	if err != nil {
		return nil, err
	}
	var docs []*document
	for _, dir := range dirs {
		for _, name := range names {
			file := dir.join(name)
			// A * also matches directories that do not belong to the app, such as lost+found.
			if _, err := l.Files.Stat(file); isNotExist(err) || errors.Is(err, fs.ErrPermission) && strings.Contains(loc.text, "*") {
				continue
			}
			read := func() ([]byte, error) { return l.Files.Read(file) }
			more, err := l.parse(file, l.Files.identity(file), cmp.Or(loc.hint, path.Ext(name)), read)
			if err != nil {
				return nil, err
			}
			docs, found = append(docs, more...), true
		}
	}
	if !found {
		return nil, fs.ErrNotExist
	}
	return docs, nil
}

func (l *loader) openVariable(loc location) ([]*document, error) {
	text, ok := l.variable(loc.text)
	if !ok {
		return nil, fs.ErrNotExist
	}
	file := File{Path: "env:" + loc.text}
	return l.parse(file, file, cmp.Or(loc.hint, ".properties"), func() ([]byte, error) { return []byte(text), nil })
}

// parse returns the documents of a file, or none if it was loaded before.
func (l *loader) parse(file, identity File, ext string, read func() ([]byte, error)) ([]*document, error) {
	if l.loaded[identity] {
		return nil, nil
	}
	l.loaded[identity] = true
	data, err := read()
	if err != nil {
		return nil, err
	}
	roots, err := format.Parse(&l.builder, file.String(), ext, data)
	docs := make([]*document, len(roots))
	for i, root := range roots {
		docs[i] = &document{root: root, file: file}
	}
	return docs, err
}

func (l *loader) openTrees(loc location) ([]*document, error) {
	if !strings.HasSuffix(loc.text, "/") {
		return nil, fmt.Errorf("%s: configtree:%s must end with a slash", loc.from, loc.text)
	}
	dirs, err := l.directories(loc, Locate(loc.text, File{}))
	if err != nil {
		return nil, err
	}
	var docs []*document
	for _, dir := range dirs {
		identity := l.Files.identity(dir)
		if l.loaded[identity] {
			continue
		}
		l.loaded[identity] = true
		d := &document{root: &tree.Node{}, file: dir.join("*")}
		if err := l.readTree(d.root, dir, nil); err != nil {
			return nil, err
		}
		docs = append(docs, d)
	}
	return docs, nil
}

// readTree makes a key of each file under dir. outer holds the directories above, to catch a loop of links.
func (l *loader) readTree(n *tree.Node, dir File, outer []fs.FileInfo) error {
	files, err := l.Files.list(dir)
	if err != nil {
		return err
	}
	for _, file := range files {
		info, err := l.Files.Stat(file)
		if errors.Is(err, fs.ErrNotExist) || err == nil && !info.IsDir() && !info.Mode().IsRegular() {
			continue
		}
		if err != nil {
			return err
		}
		at := tree.Origin{Source: file.String()}
		child, err := l.builder.Add(n, at, tree.Split(path.Base(file.Path))...)
		if err != nil {
			return err
		}
		if info.IsDir() {
			if slices.ContainsFunc(outer, func(o fs.FileInfo) bool { return os.SameFile(o, info) }) {
				return fmt.Errorf("%s: links form a loop", at)
			}
			if err := l.readTree(child, file, append(outer, info)); err != nil {
				return err
			}
			continue
		}
		data, err := l.Files.Read(file)
		if err != nil {
			return err
		}
		text := strings.TrimPrefix(string(data), "\ufeff")
		if line, rest, ok := strings.Cut(text, "\n"); ok && rest == "" {
			text = strings.TrimSuffix(line, "\r")
		}
		child.Assign(text, tree.Literal, at)
	}
	return nil
}
