package loader

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/rediboot/rediboot/properties/internal/tree"
)

var expressionToken = regexp.MustCompile(`[()&|!]|[^()&|!\s]+`)

// Accepts evaluates a profile expression. Of several, separated by commas, one must hold.
func Accepts(expressions string, profiles []string) (bool, error) {
	accepted := false
	for text := range strings.SplitSeq(expressions, ",") {
		e := expression{tokens: expressionToken.FindAllString(text, -1), profiles: profiles}
		ok, err := e.parseChain(0)
		if err == nil && len(e.tokens) > 0 {
			err = errors.New("& or | is missing, or a ) has no (")
		}
		if err != nil {
			return false, fmt.Errorf("malformed profile expression: %w", err)
		}
		accepted = accepted || ok
	}
	return accepted, nil
}

type expression struct {
	tokens   []string
	profiles []string
}

func (e *expression) consumeToken(token string) bool {
	if len(e.tokens) == 0 || e.tokens[0] != token {
		return false
	}
	e.tokens = e.tokens[1:]
	return true
}

func (e *expression) parseChain(depth int) (bool, error) {
	result, err := e.parseOperand(depth)
	for and, or := false, false; err == nil; {
		var next bool
		switch {
		case and && or:
			return false, errors.New("& and | cannot be mixed without parentheses")
		case e.consumeToken("&"):
			next, err = e.parseOperand(depth)
			result, and = result && next, true
		case e.consumeToken("|"):
			next, err = e.parseOperand(depth)
			result, or = result || next, true
		default:
			return result, nil
		}
	}
	return false, err
}

func (e *expression) parseOperand(depth int) (bool, error) {
	switch {
	case depth > tree.MaxDepth:
		return false, fmt.Errorf("it is nested past the limit of %d levels", tree.MaxDepth)
	case e.consumeToken("!"):
		result, err := e.parseOperand(depth + 1)
		return !result, err
	case e.consumeToken("("):
		result, err := e.parseChain(depth + 1)
		if err == nil && !e.consumeToken(")") {
			err = errors.New("a ( has no )")
		}
		return result, err
	case len(e.tokens) == 0 || strings.ContainsAny(e.tokens[0], ")&|"):
		return false, errors.New("a profile name is missing")
	default:
		name := e.tokens[0]
		e.tokens = e.tokens[1:]
		return slices.Contains(e.profiles, name), nil
	}
}
