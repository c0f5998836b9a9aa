package chaos

import (
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"net"
	"os"
	"sync/atomic"

	"github.com/rediboot/rediboot/factory"
	"github.com/rediboot/rediboot/redistest"
)

// ServeIfWorker returns at once, unless a run started this process as a worker.
// Then it works until that run ends, and exits.
func ServeIfWorker() {
	config, ok := os.LookupEnv(workerVariable)
	if !ok {
		return
	}
	if err := runWorker(config); err != nil {
		fmt.Fprintln(os.Stderr, "chaos worker:", err)
		os.Exit(1)
	}
	os.Exit(0)
}

type worker struct {
	workerConfig
	clients *clients
	logger  *slog.Logger
	// relays carry only this worker's connections, by server address.
	relays map[string]*redistest.Relay

	lastID   atomic.Int64
	holdMode atomic.Int32
	dataset  atomic.Int64
}

func runWorker(config string) (err error) {
	w := &worker{relays: map[string]*redistest.Relay{}, logger: slog.New(slog.NewTextHandler(logWriter{}, nil))}
	if err := json.Unmarshal([]byte(config), &w.workerConfig); err != nil {
		return err
	}
	for _, addr := range w.Addrs {
		if w.relays[addr], err = redistest.StartRelay(addr); err != nil {
			return err
		}
	}
	w.dataset.Store(int64(w.Dataset))
	w.Properties["redis.lock.lease"] = w.Lease.String()
	w.clients, err = newClients(w.Properties, func(c *factory.Config) { c.Logger, c.Dialer = w.logger, w.dialRelay })
	if err != nil {
		return err
	}
	return w.serveCommands(w.startWorkload())
}

func (w *worker) serveCommands(stop func()) error {
	for commands := json.NewDecoder(os.Stdin); ; {
		var command workerCommand
		if commands.Decode(&command) != nil {
			return nil // the run has ended
		}
		switch command.Action {
		case setPartition:
			for _, relay := range w.relays {
				relay.Heal()
			}
			for _, addr := range command.UnreachableAddrs {
				w.relays[addr].DropAll()
			}
		case setHoldMode:
			w.holdMode.Store(int32(command.HoldMode))
		case setDataset:
			w.dataset.Store(int64(command.Dataset))
		case stopWorkload:
			stop()
			sendEvent(workerEvent{IsIdle: true})
		case shutDown:
			ctx, cancel := context.WithTimeout(context.Background(), command.Timeout)
			defer cancel()
			w.logger.Info("closed the factory", "error", w.clients.factory.Close(ctx))
			return nil
		}
	}
}

func (w *worker) dialRelay(ctx context.Context, network, addr string) (net.Conn, error) {
	relay, ok := w.relays[addr]
	if !ok {
		return nil, fmt.Errorf("%s is not a server of this run", addr)
	}
	return new(net.Dialer).DialContext(ctx, network, relay.Addr())
}

// sendEvent writes event in one unbuffered call, so that it outlives a kill.
func sendEvent(event workerEvent) {
	if err := json.NewEncoder(os.Stdout).Encode(event); err != nil {
		os.Exit(1)
	}
}

type logWriter struct{}

func (logWriter) Write(line []byte) (int, error) {
	sendEvent(workerEvent{Log: string(line)})
	return len(line), nil
}
