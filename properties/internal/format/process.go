package format

import (
	"regexp"
	"strings"

	"github.com/rediboot/rediboot/properties/internal/tree"
)

// CommandLine is the source of arguments.
const CommandLine = "command line"

// Args reads --key=value arguments, up to "--". Other words are left alone.
func Args(b *tree.Builder, args []string) (*tree.Node, error) {
	root, at := &tree.Node{}, tree.Origin{Source: CommandLine}
	values := map[*tree.Node][]string{}
	for _, arg := range args {
		if arg == "--" {
			break
		}
		option, isOption := strings.CutPrefix(arg, "--")
		key, text, hasValue := strings.Cut(option, "=")
		path := tree.Split(key)
		if !isOption || len(path) == 0 || len(path) > tree.MaxDepth {
			continue
		}
		n, err := b.Add(root, at, path...)
		if err != nil {
			return nil, err
		}
		if hasValue {
			values[n] = append(values[n], text)
		} else {
			n.Assign("true", tree.Flag, at)
		}
	}
	for n, texts := range values {
		n.Assign(strings.Join(texts, ","), tree.Plain, at)
	}
	return root, nil
}

var (
	// Kubernetes sets NAME_PORT=tcp://ip:port for every service in the namespace.
	serviceLink = regexp.MustCompile(`^\w+_PORT=(?:tcp|udp|sctp)://\S+$`)
	// A list index may be closed by an underscore of its own: NODES_0_ or SERVERS_0__HOST.
	closedIndex = regexp.MustCompile(`(_\d+)_(_|$)`)
)

// Env reads NAME=value items, of which the last wins. It leaves out Kubernetes service links.
func Env(b *tree.Builder, environ []string) (*tree.Node, error) {
	root, variableNames := &tree.Node{Env: true}, map[*tree.Node]string{}
	for _, item := range environ {
		name, text, ok := strings.Cut(item, "=")
		if !ok || name == "" || strings.Contains(item, "_PORT=") && serviceLink.MatchString(item) {
			continue
		}
		path := variablePath(name)
		if len(path) > tree.MaxDepth {
			continue
		}
		at := tree.Origin{Source: "environment variable " + name}
		n, err := b.Add(root, at, path...)
		if err != nil {
			return nil, err
		}
		// Of two forms of a name, the one in capitals wins.
		if !n.Set || variableNames[n] == name || name == strings.ToUpper(name) {
			n.Assign(text, tree.Plain, at)
			variableNames[n] = name
		}
	}
	return root, nil
}

func variablePath(name string) []tree.Segment {
	if strings.Contains(name, ".") {
		return tree.Split(strings.ToLower(name))
	}
	if strings.HasSuffix(name, "_") || strings.Contains(name, "__") {
		name = closedIndex.ReplaceAllString(name, "$1$2")
	}
	var path []tree.Segment
	for word := range strings.SplitSeq(strings.ToLower(name), "_") {
		path = append(path, tree.Segment{Name: word})
	}
	return path
}
