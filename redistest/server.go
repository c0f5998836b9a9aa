package redistest

import (
	"context"
	"crypto/rand"
	"encoding/hex"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"
)

const (
	configFile = "redis.conf"
	logFile    = "redis.log"
	pidFile    = "pid"
)

var errPortTaken = errors.New("port taken")

// Server is one server process: a master, a replica or a sentinel.
type Server struct {
	d        *Deployment
	id       string // as a cluster node or sentinel
	dir      string
	sentinel bool
	port     *port
	relay    *Relay
	busRelay *Relay
	client   *redis.Client

	lifecycle   sync.Mutex // orders Kill, Restart, Pause and Resume
	process     atomic.Pointer[process]
	ready       atomic.Bool
	paused      atomic.Bool
	partitionID atomic.Int64 // 0 on the side of the sentinels and of the other servers
	isReplaced  atomic.Bool  // replaced as a static master while it could not be told
}

type process struct {
	*os.Process
	exited chan struct{}
}

func (p *process) running() bool { return p != nil && !isClosed(p.exited) }

// init reserves what the server needs, without starting it. close undoes it, also after an error.
func (s *Server) init() (err error) {
	id := make([]byte, 20)
	_, _ = rand.Read(id)
	s.id = hex.EncodeToString(id)
	if s.port, err = reservePort(); err != nil {
		return err
	}
	s.dir = filepath.Join(s.d.dir, strconv.Itoa(s.port.number))
	s.client = redis.NewClient(s.d.adminOptions(s.DirectAddr()))
	if s.d.opts.relays {
		if s.relay, err = StartRelay(s.DirectAddr()); err != nil {
			return err
		}
		if s.d.kind == KindCluster {
			if s.busRelay, err = listenRelay(s.relay.port.busAddr(), s.port.busAddr()); err != nil {
				return err
			}
		}
	}
	return os.Mkdir(s.dir, 0o700)
}

func (s *Server) close() {
	if s.client != nil {
		_ = s.client.Close()
	}
	s.Kill()
	for _, r := range s.relays() {
		r.Close()
	}
	if s.port != nil {
		s.port.release()
	}
}

// Addr returns the address that the server announces: its relay's, if it has one.
func (s *Server) Addr() string { return address(s.announcedPort()) }

// DirectAddr returns the address that the process listens on, which no relay fault touches.
func (s *Server) DirectAddr() string { return s.port.addr() }

// Client returns an admin client of this server alone, which bypasses the relay. The deployment closes it.
func (s *Server) Client() *redis.Client { return s.client }

// Relay returns the relay in front of the server. It panics without [WithRelays].
func (s *Server) Relay() *Relay {
	if s.relay == nil {
		panic("redistest: Server.Relay needs a deployment started WithRelays")
	}
	return s.relay
}

// Version returns the version of the server program.
func (s *Server) Version() Version { return s.d.version }

// Up reports whether the server is running and not paused.
func (s *Server) Up() bool {
	return s.ready.Load() && s.process.Load().running() && !s.paused.Load()
}

// Log returns what the server has logged, over all its restarts.
func (s *Server) Log() string {
	text, _ := os.ReadFile(filepath.Join(s.dir, logFile))
	return string(text)
}

func (s *Server) String() string { return s.Addr() }

// Kill ends the process as a crash would, and returns once it is gone. Its address then refuses connections.
func (s *Server) Kill() {
	s.lifecycle.Lock()
	defer s.lifecycle.Unlock()
	s.kill()
}

// Restart kills the server if it runs, starts it on the same address and waits until it answers.
// It comes back with its last role and, unless WithConfig turned persistence on, with no data.
func (s *Server) Restart() error {
	ctx, cancel := context.WithTimeout(context.Background(), startTimeout)
	defer cancel()
	if err := s.start(ctx); err != nil {
		return fmt.Errorf("redistest: restart: %w", err)
	}
	return nil
}

// Pause suspends the process. Its sockets stay open and new ones connect, but nothing is answered.
func (s *Server) Pause() { s.setPaused(true, suspend) }

// Resume continues a paused server.
func (s *Server) Resume() { s.setPaused(false, resume) }

func (s *Server) setPaused(paused bool, signal func(*os.Process)) {
	s.lifecycle.Lock()
	defer s.lifecycle.Unlock()
	if p := s.process.Load(); p.running() {
		s.paused.Store(paused)
		signal(p.Process)
	}
}

func (s *Server) kill() {
	s.ready.Store(false)
	for _, r := range s.relays() {
		_ = r.setTargetDown(true) // only listening again can fail
	}
	if p := s.process.Load(); p.running() {
		kill(p.Process)
		<-p.exited
	}
	s.paused.Store(false)
}

func (s *Server) start(ctx context.Context) error {
	s.lifecycle.Lock()
	defer s.lifecycle.Unlock()
	if s.d.closed.Load() {
		return errors.New("the deployment is closed")
	}
	s.kill()
	err := retryBind(func() error { return s.launch(ctx) })
	for _, r := range s.relays() {
		if err == nil {
			err = r.setTargetDown(false)
		}
	}
	if err != nil {
		s.kill()
		return err
	}
	if s.sentinel {
		s.reduceSentinelTimers(ctx)
	}
	s.ready.Store(true)
	return nil
}

// retryBind waits for a child process that holds a copy of a closed listener until its exec.
func retryBind(bind func() error) error {
	err := bind()
	for wait := 5 * time.Millisecond; errors.Is(err, errPortTaken) && wait < time.Second; wait *= 2 {
		time.Sleep(wait)
		err = bind()
	}
	return err
}

func (s *Server) launch(ctx context.Context) error {
	logged := len(s.Log())
	log, err := os.OpenFile(filepath.Join(s.dir, logFile), os.O_CREATE|os.O_APPEND|os.O_WRONLY, 0o600)
	if err != nil {
		return err
	}
	defer log.Close()
	args := []string{s.d.program, filepath.Join(s.dir, configFile)}
	if s.sentinel {
		args = append(args, "--sentinel")
	}
	cmd := s.d.supervisor.command(args...)
	cmd.Dir, cmd.Stdout, cmd.Stderr = s.dir, log, log
	if err := cmd.Start(); err != nil {
		return err
	}
	p := &process{cmd.Process, make(chan struct{})}
	s.process.Store(p)
	go func() {
		defer close(p.exited)
		_ = cmd.Wait()
		_ = os.Remove(filepath.Join(s.dir, pidFile)) // the id may now be reused by another process
	}()

	err = poll(ctx, func() error {
		if !p.running() {
			return nil
		}
		return s.checkReady(ctx)
	})
	if p.running() {
		return err
	}
	output := s.Log()[logged:]
	if strings.Contains(output, "Address already in use") {
		return fmt.Errorf("%w: %s", errPortTaken, s.DirectAddr())
	}
	return fmt.Errorf("%s exited at start-up:\n%s", s.d.program, lastLines(output, 10))
}

func (s *Server) checkReady(ctx context.Context) error {
	// go-redis would log a refused dial, and back off.
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", s.DirectAddr())
	if err != nil {
		return err
	}
	_ = conn.Close()
	info, err := s.info(ctx, "default")
	if err == nil && info["loading"] == "1" {
		return fmt.Errorf("%s is loading its data", s)
	}
	return err
}

// info returns the fields of one INFO section.
func (s *Server) info(ctx context.Context, section string) (map[string]string, error) {
	text, err := s.client.Info(ctx, section).Result()
	if err != nil {
		return nil, fmt.Errorf("%s: %w", s, err)
	}
	fields := map[string]string{}
	for line := range strings.Lines(text) {
		if name, value, ok := strings.Cut(strings.TrimSpace(line), ":"); ok {
			fields[name] = value
		}
	}
	return fields, nil
}

// reachable reports whether the server's peers can talk to it.
func (s *Server) reachable() bool { return s.Up() && s.partitionID.Load() == 0 }

func (s *Server) announcedPort() int {
	if s.relay != nil {
		return s.relay.port.number
	}
	return s.port.number
}

func (s *Server) relays() []*Relay {
	switch {
	case s.busRelay != nil:
		return []*Relay{s.busRelay, s.relay}
	case s.relay != nil:
		return []*Relay{s.relay}
	}
	return nil
}

func lastLines(text string, n int) string {
	lines := strings.Split(strings.TrimSpace(text), "\n")
	return strings.Join(lines[max(0, len(lines)-n):], "\n")
}
