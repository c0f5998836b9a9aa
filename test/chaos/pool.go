package chaos

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"time"
)

// workerPool is a run's worker processes and all that they have reported.
type workerPool struct {
	config       workerConfig
	workers      []*workerProcess
	startedCount int

	mu         sync.Mutex
	history    history
	violations []error
	log        strings.Builder
}

type history struct {
	holds  []Hold
	writes []Write
}

// historyIndex is the length of the history at some time.
type historyIndex struct {
	time                  time.Duration
	holdCount, writeCount int
}

type workerProcess struct {
	id       int
	lease    time.Duration
	cmd      *exec.Cmd
	commands *json.Encoder
	idle     chan struct{}
	exited   chan struct{} // closed once its last event is in the history
	// openHolds maps a hold's ID to its index in the history. The pool's mutex guards it.
	openHolds map[int64]int
}

// startWorker starts a process, which begins its workload at once.
func (p *workerPool) startWorker(lease time.Duration, dataset int) (*workerProcess, error) {
	p.startedCount++
	config := p.config
	config.ID, config.Lease, config.Dataset = p.startedCount, lease, dataset
	encoded, configErr := json.Marshal(config)
	program, programErr := os.Executable()
	attributes, systemErr := newWorkerAttributes()
	if err := errors.Join(configErr, programErr, systemErr); err != nil {
		return nil, err
	}

	cmd := exec.Command(program)
	cmd.Env, cmd.SysProcAttr, cmd.Stderr = []string{workerVariable + "=" + string(encoded), "GORACE=halt_on_error=1"}, attributes, os.Stderr
	stdin, stdinErr := cmd.StdinPipe()
	stdout, stdoutErr := cmd.StdoutPipe()
	if err := errors.Join(stdinErr, stdoutErr); err != nil {
		return nil, err
	}
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	worker := &workerProcess{
		id: config.ID, lease: lease, cmd: cmd, commands: json.NewEncoder(stdin),
		idle: make(chan struct{}, 1), exited: make(chan struct{}), openHolds: map[int64]int{},
	}
	go p.readEvents(worker, stdout)
	return worker, nil
}

func (p *workerPool) readEvents(worker *workerProcess, stdout io.Reader) {
	defer close(worker.exited)
	for events := json.NewDecoder(stdout); ; {
		var event workerEvent
		if events.Decode(&event) != nil {
			_ = worker.cmd.Wait()
			return
		}
		p.recordEvent(worker, event)
	}
}

func (p *workerPool) recordEvent(worker *workerProcess, event workerEvent) {
	p.mu.Lock()
	defer p.mu.Unlock()
	switch {
	case event.Hold != nil:
		// Each event replaces the last one of its hold. If none follows, the hold lasted until its deadline.
		if index, ok := worker.openHolds[event.HoldID]; ok {
			p.history.holds[index] = *event.Hold
		} else {
			worker.openHolds[event.HoldID] = len(p.history.holds)
			p.history.holds = append(p.history.holds, *event.Hold)
		}
		if event.Hold.End != Abandoned {
			delete(worker.openHolds, event.HoldID)
		}
	case event.Write != nil:
		p.history.writes = append(p.history.writes, *event.Write)
	case event.Violation != "":
		p.violations = append(p.violations, fmt.Errorf("%w: worker %d: %s", ErrViolation, worker.id, event.Violation))
	case event.IsIdle:
		worker.idle <- struct{}{}
	default:
		fmt.Fprintf(&p.log, "%.4fs worker %d: %s", p.config.getElapsed().Seconds(), worker.id, event.Log)
	}
}

func (p *workerPool) getHistoryIndex() historyIndex {
	p.mu.Lock()
	defer p.mu.Unlock()
	return historyIndex{p.config.getElapsed(), len(p.history.holds), len(p.history.writes)}
}

// copyHistory returns the holds and writes that began after start.
func (p *workerPool) copyHistory(start historyIndex) history {
	p.mu.Lock()
	defer p.mu.Unlock()
	return history{
		holds:  slices.DeleteFunc(slices.Clone(p.history.holds[start.holdCount:]), func(h Hold) bool { return h.From < start.time }),
		writes: slices.DeleteFunc(slices.Clone(p.history.writes[start.writeCount:]), func(w Write) bool { return w.From < start.time }),
	}
}

// findHolder returns a worker that holds name, or nil.
func (p *workerPool) findHolder(name string) *workerProcess {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, worker := range p.workers {
		for _, index := range worker.openHolds {
			if slices.Contains(p.history.holds[index].Names, name) {
				return worker
			}
		}
	}
	return nil
}

func (p *workerPool) sendToAll(command workerCommand) (err error) {
	for _, worker := range p.workers {
		err = errors.Join(err, worker.send(command))
	}
	return err
}

func (p *workerPool) setHoldMode(mode holdMode) error {
	return p.sendToAll(workerCommand{Action: setHoldMode, HoldMode: mode})
}

// stopWorkloads returns once no worker holds or waits for anything.
func (p *workerPool) stopWorkloads(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, stepTimeout)
	defer cancel()
	if err := p.sendToAll(workerCommand{Action: stopWorkload}); err != nil {
		return err
	}
	for _, worker := range p.workers {
		select {
		case <-worker.idle:
		case <-worker.exited:
			return p.checkWorkers()
		case <-ctx.Done():
			return fmt.Errorf("worker %d is blocked in a call: %w", worker.id, ctx.Err())
		}
	}
	return nil
}

// checkWorkers returns an error if a worker has exited.
func (p *workerPool) checkWorkers() error {
	for _, worker := range p.workers {
		select {
		case <-worker.exited:
			return fmt.Errorf("worker %d exited unexpectedly: %v", worker.id, worker.cmd.ProcessState)
		default:
		}
	}
	return nil
}

func (p *workerPool) killWorkers() {
	for _, worker := range p.workers {
		worker.kill()
	}
	p.workers = nil
}

func (w *workerProcess) send(command workerCommand) error {
	if err := w.commands.Encode(command); err != nil {
		return fmt.Errorf("worker %d exited unexpectedly: %w", w.id, err)
	}
	return nil
}

func (w *workerProcess) kill() {
	_ = w.cmd.Process.Kill()
	<-w.exited
}
