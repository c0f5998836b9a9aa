package collections

import (
	"context"
	"fmt"
	"iter"
	"time"

	"github.com/rediboot/rediboot/factory"
	"github.com/rediboot/rediboot/sdk"
)

// iterateEntries yields what decode returns for each entry, and then any error of the scan itself.
func (s *store) iterateEntries[T any](ctx context.Context, decode func(field, value string) (T, error)) iter.Seq2[T, error] {
	return func(yield func(T, error) bool) {
		err := s.scanFields(ctx, func(field, value string) bool {
			item, err := decode(field, value)
			return yield(item, s.wrapError(err))
		})
		if err != nil {
			var zero T
			yield(zero, err)
		}
	}
}

// scanFields calls visit for every live entry, until it returns false.
func (s *store) scanFields(ctx context.Context, visit func(field, value string) bool) error {
	if err := s.checkOutsideTransaction(ctx, "iteration"); err != nil {
		return err
	}
	var firstAddr string
	for cursor := "0"; ; {
		sendTime := time.Now()
		page, err := s.fetchPage(ctx, cursor)
		if err != nil {
			return s.wrapError(err)
		}
		// Another server orders the entries differently, so its page could skip some.
		switch addr, err := s.rt.GetMasterAddr(ctx, s.key); {
		case err != nil:
			return s.wrapError(err)
		case cursor == "0":
			firstAddr = addr
		case addr != firstAddr:
			return s.wrapError(fmt.Errorf("%w: the key moved from %s to %s during iteration", factory.ErrUnavailable, firstAddr, addr))
		}
		if proceed, err := s.visitPage(ctx, page, sendTime, visit); !proceed || err != nil {
			return err
		}
		if cursor = page.getText(0); cursor == "0" {
			return nil
		}
	}
}

func (s *store) fetchPage(ctx context.Context, cursor string) (scriptReply, error) {
	if s.kind.isCache() {
		return s.rt.RunScript(ctx, scanScript, sdk.ScriptCall{Keys: []string{s.key}, Args: []any{cursor, maxBatchEntries}}).Slice()
	}
	args := []any{s.kind.getCommands().scan, s.keyArg, cursor, "count", maxBatchEntries}
	return s.rt.RunCommand(ctx, sdk.Command{Key: s.key, Args: args, Mode: sdk.ReadOnly}).Slice()
}

func (s *store) visitPage(ctx context.Context, page scriptReply, sendTime time.Time, visit func(field, value string) bool) (bool, error) {
	elements, _ := page[1].([]any)
	for rest := scriptReply(elements); len(rest) > 0; {
		field, stored := rest.getText(0), storedValue{found: true, serverTime: page.getInt(2)}
		if rest = rest[1:]; s.kind != kindSet {
			stored.text, rest = rest.getText(0), rest[1:]
		}
		result, err := s.parseStoredValue(stored)
		if result.found && time.Since(sendTime) >= result.getValidity() {
			// It may have expired, or been renewed, while earlier entries were visited.
			result, err = s.fetchField(ctx, field)
		}
		if err != nil || (result.found && !visit(field, result.value)) {
			return false, err
		}
	}
	return true, nil
}
