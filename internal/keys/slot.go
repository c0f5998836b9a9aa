package keys

import (
	"strconv"
	"strings"
	"sync"
)

// Slots is the number of slots in a cluster.
const Slots = 16384

// Slot returns the cluster slot of key.
func Slot(key string) int {
	// CRC-16/XMODEM, a byte at a time without a table. go-redis keeps its own unexported.
	var crc uint16
	for _, c := range []byte(getHashedPart(key)) {
		x := crc>>8 ^ uint16(c)
		x ^= x >> 4
		crc = crc<<8 ^ x<<12 ^ x<<5 ^ x
	}
	return int(crc % Slots)
}

// getHashedPart returns the hash tag of key, or all of it.
func getHashedPart(key string) string {
	if _, rest, ok := strings.Cut(key, "{"); ok {
		if tag, _, ok := strings.Cut(rest, "}"); ok && tag != "" {
			return tag
		}
	}
	return key
}

// GetSlotTag returns the lowest number in base 36 that hashes to slot.
func GetSlotTag(slot int) string { return strconv.FormatInt(int64(getSlotTags()[slot]), 36) }

var getSlotTags = sync.OnceValue(func() *[Slots]int32 {
	var tags [Slots]int32
	var found [Slots]bool
	for number, foundCount := int32(0), 0; foundCount < Slots; number++ {
		if slot := Slot(strconv.FormatInt(int64(number), 36)); !found[slot] {
			tags[slot], found[slot] = number, true
			foundCount++
		}
	}
	return &tags
})
