package tree

import (
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"fmt"
	"regexp"
	"strconv"
)

var randomRange = regexp.MustCompile(`^(?:int|long)[(\[]\s*(?:(-?\d+)\s*,)?\s*(-?\d+)\s*[)\]]$`)

// random returns the value of ${random.KIND} at an offset of n's text.
func random(kind string, seed [32]byte, n *Node, offset int) (string, error) {
	sum := sha256.Sum256(fmt.Appendf(seed[:], "%s %s %d", n.Origin, n.Key(), offset))
	bits := binary.BigEndian.Uint64(sum[:])
	switch kind {
	case "value":
		return hex.EncodeToString(sum[:16]), nil
	case "uuid":
		sum[6], sum[8] = sum[6]&0x0f|0x40, sum[8]&0x3f|0x80
		return fmt.Sprintf("%x-%x-%x-%x-%x", sum[:4], sum[4:6], sum[6:8], sum[8:10], sum[10:16]), nil
	case "int":
		return strconv.Itoa(int(int32(bits))), nil
	case "long":
		return strconv.FormatInt(int64(bits), 10), nil
	}
	if m := randomRange.FindStringSubmatch(kind); m != nil {
		if m[1] == "" {
			m[1] = "0"
		}
		low, errLow := strconv.ParseInt(m[1], 10, 64)
		high, errHigh := strconv.ParseInt(m[2], 10, 64)
		if errLow == nil && errHigh == nil && low < high {
			return strconv.FormatInt(low+int64(bits%uint64(high-low)), 10), nil
		}
	}
	return "", errors.New("a random placeholder is random.value, .uuid, .int, .long, .int(MAX) or .int(MIN,MAX) with MIN below MAX")
}
