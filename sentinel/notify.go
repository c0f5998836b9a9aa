package sentinel

import (
	"context"
	"errors"
	"os"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/rediboot/rediboot/internal/node"
)

// pingInterval is the idle time after which a sentinel is pinged, and after a second one disconnected.
const pingInterval = 2 * time.Second

// Notify subscribes to one sentinel at a time. Discovery also polls, so a missed event only costs time.
func (s *source) Notify(ctx context.Context, onChange func()) {
	for ctx.Err() == nil {
		if sentinel := s.eventSource.Load(); sentinel != nil {
			s.receiveEvents(ctx, sentinel, onChange)
		}
		select {
		case <-ctx.Done():
		case <-time.After(pingInterval / 4):
		}
	}
}

func (s *source) receiveEvents(ctx context.Context, sentinel *node.Node, onChange func()) {
	events := sentinel.PubSub(ctx)
	defer func() { _ = events.Close() }()
	defer context.AfterFunc(ctx, func() { _ = events.Close() })()

	err := events.Subscribe(ctx, "+switch-master", "+promoted-slave", "+sdown", "-sdown")
	for isPinged := false; err == nil; {
		var event any
		event, err = events.ReceiveTimeout(ctx, pingInterval)
		if isPinged = !isPinged && errors.Is(err, os.ErrDeadlineExceeded); isPinged {
			err = events.Ping(ctx)
		}
		if message, ok := event.(*redis.Message); ok && strings.Contains(message.Payload, s.config.Master) {
			onChange()
		}
	}
}
