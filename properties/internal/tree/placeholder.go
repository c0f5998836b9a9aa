package tree

import (
	"errors"
	"fmt"
	"strings"
)

// Limits on placeholders.
const (
	MaxPlaceholderDepth = 64
	// MaxExpanded bounds one value, and MaxExpandedTotal all that one Expander makes.
	MaxExpanded      = 1 << 20
	MaxExpandedTotal = 32 << 20
)

// Scope is what placeholders are resolved against.
type Scope struct {
	Sources View
	// Fallback, if set, finds a key by its other names. It serves only a placeholder that would otherwise fail.
	Fallback func(key string) *Node
	// Seed fixes the random.* values, so that a key reads the same each time.
	Seed [32]byte
}

// Expander resolves ${key} and ${key:default}. It is for one goroutine.
type Expander struct {
	scope         Scope
	done          map[*Node]expansion
	depth         int
	expandedBytes int
}

type expansion struct {
	text string
	err  error
}

// NewExpander returns an Expander over scope.
func NewExpander(scope Scope) *Expander { return &Expander{scope: scope} }

// Text returns the value of n with its placeholders resolved. Errors name keys, never values.
func (x *Expander) Text(n *Node) (string, error) {
	if n.Trait == InvalidUTF8 {
		return "", fmt.Errorf("the text at %s is not UTF-8; save the file as UTF-8", n.Origin)
	}
	if n.Trait == Literal || !strings.Contains(n.Text, "${") {
		return n.Text, nil
	}
	if e, ok := x.done[n]; ok {
		return e.text, e.err
	}
	if x.done == nil {
		x.done = map[*Node]expansion{}
	}
	// A lookup that finds this entry has reached n again while resolving it.
	x.done[n] = expansion{err: cycleError{n}}
	p := placeholders{Expander: x, node: n, closing: matchBraces(n.Text)}
	text, err := p.expand(0, len(n.Text))
	x.done[n] = expansion{text, err}
	return text, err
}

type cycleError struct{ node *Node }

func (e cycleError) Error() string {
	return fmt.Sprintf("placeholders form a cycle through %s (%s)", Printable(e.node.Key()), e.node.Origin)
}

// matchBraces maps the offset of each "{" to that of its "}".
func matchBraces(text string) map[int]int {
	closing := map[int]int{}
	var open []int
	for i := range len(text) {
		if text[i] == '{' {
			open = append(open, i)
		} else if last := len(open) - 1; text[i] == '}' && last >= 0 {
			closing[open[last]], open = i, open[:last]
		}
	}
	return closing
}

// placeholders expands ranges of one node's text.
type placeholders struct {
	*Expander
	node    *Node
	closing map[int]int
}

func (p placeholders) expand(from, to int) (string, error) {
	if p.depth > MaxPlaceholderDepth {
		return "", fmt.Errorf("placeholders are nested past the limit of %d levels", MaxPlaceholderDepth)
	}
	p.depth++
	defer func() { p.depth-- }()

	var out strings.Builder
	for text := p.node.Text; from < to; {
		piece, next := text[from:from+1], from+1
		if strings.HasPrefix(text[from:to], `\${`) {
			piece, next = "${", from+3
		} else if piece == "$" && p.closing[from+1] > 0 {
			end := p.closing[from+1]
			var err error
			if piece, err = p.resolve(from+2, end); err != nil {
				return "", err
			}
			next = end + 1
		}
		if out.Len()+len(piece) > MaxExpanded {
			return "", errors.New("placeholders expand past the limit of 1 MiB for one value")
		}
		if p.expandedBytes += len(piece); p.expandedBytes > MaxExpandedTotal {
			return "", errors.New("placeholders expand past the limit of 32 MiB in all")
		}
		out.WriteString(piece)
		from = next
	}
	return out.String(), nil
}

// resolve returns the value of the placeholder whose inside is the given range.
func (p placeholders) resolve(from, to int) (string, error) {
	text, colon := p.node.Text, from
	for ; colon < to && text[colon] != ':'; colon++ {
		if text[colon] == '{' {
			colon = p.closing[colon]
		}
	}
	key, err := p.expand(from, colon)
	if err != nil {
		return "", err
	}
	key = strings.TrimSpace(key)
	found := p.scope.Sources.At(key).Value()
	if found != nil && key != "" {
		return p.Text(found)
	}
	if kind, ok := strings.CutPrefix(key, "random."); ok {
		return random(kind, p.scope.Seed, p.node, from)
	}
	if colon < to {
		return p.expand(colon+1, to)
	}
	if p.scope.Fallback != nil {
		if found = p.scope.Fallback(key); found != nil && found != p.node {
			return p.Text(found)
		}
	}
	// The name is given as written: once expanded it could hold a secret.
	name := Printable(text[from:colon])
	return "", fmt.Errorf(`the placeholder ${%s} has no value; set it, give it a default as in ${%[1]s:default}, or write \${ for plain text`, name)
}
