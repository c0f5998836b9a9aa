package bind

import (
	"encoding"
	"errors"
	"fmt"
	"math"
	"reflect"
	"regexp"
	"strconv"
	"strings"
	"time"
)

var (
	errDuration = errors.New("must be a duration such as 500ms, 2s, 1m30s, 1d or PT2S (a bare number is milliseconds)")
	errRange    = errors.New("is out of range")

	plainDuration = regexp.MustCompile(`^([+-]?\d+)(d?)$`)
	isoDuration   = regexp.MustCompile(`^([+-]?)p(?:([+-]?\d+)d)?(?:t(?:([+-]?\d+)h)?(?:([+-]?\d+)m)?(?:([+-]?\d+(?:[.,]\d{0,9})?)s)?)?$`)
)

// Duration parses Spring's forms, ISO-8601 and Go's.
func Duration(text string) (time.Duration, error) {
	text = strings.ToLower(strings.TrimSpace(text))
	if m := plainDuration.FindStringSubmatch(text); m != nil {
		if m[2] == "d" {
			text = "p" + text
		} else {
			text += "ms"
		}
	}
	m := isoDuration.FindStringSubmatch(text)
	if m == nil || strings.HasSuffix(text, "p") || strings.HasSuffix(text, "t") {
		d, err := time.ParseDuration(text)
		if err != nil {
			return 0, errDuration
		}
		return d, nil
	}
	var total time.Duration
	for i, unit := range []string{"h", "h", "m", "s"} {
		if m[i+2] == "" {
			continue
		}
		part, err := time.ParseDuration(strings.Replace(m[i+2], ",", ".", 1) + unit)
		if err != nil || i == 0 && part.Abs() > math.MaxInt64/24 {
			return 0, errRange
		}
		if i == 0 {
			part *= 24
		}
		if part.Abs() > math.MaxInt64-total.Abs() {
			return 0, errRange
		}
		total += part
	}
	if m[1] == "-" {
		total = -total
	}
	return total, nil
}

// splitBase returns the digits and the base of an integer: a leading zero does not mean octal.
func splitBase(text string) (string, int) {
	if sign, hex, ok := strings.Cut(strings.ToLower(text), "0x"); ok && (sign == "" || sign == "-") {
		return sign + hex, 16
	}
	return text, 10
}

// parse sets dst, which is not a pointer, from text. Only the error of a TextUnmarshaler may quote the text.
func parse(dst reflect.Value, text string) error {
	trimmed := strings.TrimSpace(text)
	switch t := dst.Type(); {
	case IsText(t):
		fresh := reflect.New(t)
		u, _ := reflect.TypeAssert[encoding.TextUnmarshaler](fresh)
		if err := u.UnmarshalText([]byte(trimmed)); err != nil {
			return fmt.Errorf("is not a valid %s: %w", t, err)
		}
		dst.Set(fresh.Elem())
	case IsDuration(t):
		d, err := Duration(trimmed)
		if err != nil {
			return err
		}
		dst.SetInt(int64(d))
	case t.Kind() == reflect.String:
		dst.SetString(text)
	case t.Kind() == reflect.Slice:
		dst.SetBytes([]byte(text))
	case t.Kind() == reflect.Bool:
		switch strings.ToLower(trimmed) {
		case "true", "on", "yes", "1":
			dst.SetBool(true)
		case "false", "off", "no", "0":
			dst.SetBool(false)
		default:
			return errors.New("must be true or false (or on, off, yes, no, 1, 0)")
		}
	default:
		return parseNumber(dst, trimmed)
	}
	return nil
}

func parseNumber(dst reflect.Value, text string) error {
	number, base := splitBase(text)
	var err error
	expected := "a whole number"
	switch bits := dst.Type().Bits(); {
	case dst.CanInt():
		var n int64
		if n, err = strconv.ParseInt(number, base, bits); err == nil {
			dst.SetInt(n)
		}
	case dst.CanUint():
		var n uint64
		if n, err = strconv.ParseUint(strings.TrimPrefix(number, "+"), base, bits); err == nil {
			dst.SetUint(n)
		}
		expected = "a whole number, zero or more"
	default:
		var n float64
		if n, err = strconv.ParseFloat(text, bits); err == nil {
			dst.SetFloat(n)
		}
		expected = "a number"
	}
	switch {
	case err == nil:
		return nil
	case errors.Is(err, strconv.ErrRange):
		return errRange
	default:
		return errors.New("must be " + expected)
	}
}
