package chaos

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/anishathalye/porcupine"
)

// holdEvent is the beginning or the end of a hold.
type holdEvent struct {
	hold    *Hold
	isGrant bool
}

// state is the model of one name.
type state struct {
	sharedCount int
	isExclusive bool
	token       int64
}

// applyEvent returns the state after event, or the reason why the model forbids it.
func (s state) applyEvent(event holdEvent) (_ state, forbidden string) {
	h := event.hold
	isShared := h.Kind == ReadLock || h.Kind == Permit
	switch {
	case !event.isGrant && !s.isExclusive && s.sharedCount == 0:
		return s, "an end with nothing held"
	case !event.isGrant && isShared:
		s.sharedCount--
	case !event.isGrant:
		s.isExclusive = false
	case s.isExclusive, !isShared && s.sharedCount > 0:
		return s, "two holders at once"
	case h.Kind == Permit && s.sharedCount == PermitCount:
		return s, "more permits than the limit"
	case h.Kind == Fenced && h.Token <= s.token:
		return s, fmt.Sprintf("a token that is not above %d", s.token)
	case isShared:
		s.sharedCount++
	default:
		s.isExclusive, s.token = true, h.Token
	}
	return s, ""
}

// CheckHolds returns an [ErrViolation] for each name whose holds no correct lock could have granted.
func CheckHolds(history []Hold) error {
	byName := map[string][]*Hold{}
	for i, h := range history {
		for _, name := range h.Names {
			byName[name] = append(byName[name], &history[i])
		}
	}
	var errs []error
	for _, name := range slices.Sorted(maps.Keys(byName)) {
		holds := byName[name]
		slices.SortFunc(holds, func(a, b *Hold) int { return cmp.Compare(a.From, b.From) })
		var start state
		for len(holds) > 0 {
			n := getSegmentLength(holds)
			if err := checkSegment(start, holds[:n]); err != nil {
				errs = append(errs, fmt.Errorf("%q: %w", name, err))
				break
			}
			start, holds = state{token: holds[n-1].Token}, holds[n:]
		}
	}
	return errors.Join(errs...)
}

// getSegmentLength returns how many holds to check together. porcupine's memory grows with the
// square of a history's length, so a long one is split where nothing is held.
func getSegmentLength(holds []*Hold) int {
	var busyUntil time.Duration
	for i, h := range holds {
		if i >= 256 && h.From > busyUntil {
			return i
		}
		busyUntil = max(busyUntil, h.Until)
	}
	return len(holds)
}

// checkSegment gives porcupine each end of a hold as an instant. With the interval of a
// whole Lock or Unlock call, it could find an order that hides an overlap.
func checkSegment(start state, holds []*Hold) error {
	var ops []porcupine.Operation
	for _, h := range holds {
		ops = append(ops,
			porcupine.Operation{Input: holdEvent{h, true}, Call: int64(h.From), Return: int64(h.From)},
			porcupine.Operation{Input: holdEvent{h, false}, Call: int64(h.Until), Return: int64(h.Until)})
	}
	var rejected *Hold
	var reason string
	result := porcupine.CheckOperationsTimeout(porcupine.Model{
		Init: func() any { return start },
		Step: func(s, input, _ any) (bool, any) {
			event := input.(holdEvent)
			next, forbidden := s.(state).applyEvent(event)
			// The search backtracks before it fails, so the cause is the latest grant that it rejected.
			if forbidden != "" && event.isGrant && (rejected == nil || event.hold.From > rejected.From) {
				rejected, reason = event.hold, forbidden
			}
			return forbidden == "", next
		},
	}, ops, time.Minute)

	switch {
	case result == porcupine.Ok:
		return nil
	case result == porcupine.Unknown:
		return errors.New("the linearizability check timed out")
	case rejected == nil:
		return fmt.Errorf("%w: a hold ends before it begins", ErrViolation)
	}
	err := fmt.Errorf("%w: %s: %v", ErrViolation, reason, rejected)
	for _, h := range holds {
		if h != rejected && h.From <= rejected.From && rejected.From <= h.Until {
			err = fmt.Errorf("%w, during %v", err, h)
		}
	}
	return err
}
