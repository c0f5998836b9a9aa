package redistest

import (
	"context"
	"crypto/rand"
	"crypto/tls"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"
)

const startTimeout = time.Minute

// Deployment is a running set of servers. Its methods are safe for concurrent use.
type Deployment struct {
	kind       Kind
	opts       *options
	program    string
	version    Version
	dir        string
	secret     *string // of the admin and peer users; fmt prints only its address
	tls        *tls.Config
	supervisor *supervisor
	servers    []*Server
	sentinels  []*Server

	master          atomic.Pointer[Server] // last known; unused in a cluster
	lastMeetTime    atomic.Int64           // of forceClusterMeet, in Unix nanoseconds
	admin           admin
	partitioning    sync.Mutex
	lastPartitionID atomic.Int64
	closed          atomic.Bool
	closeOnce       sync.Once
}

// Standalone starts one server, which stops when the test ends.
func Standalone(tb testing.TB, opts ...Option) *Deployment {
	tb.Helper()
	return startFor(tb, KindStandalone, opts)
}

// MasterReplica starts a master and its replicas, which stop when the test ends.
func MasterReplica(tb testing.TB, opts ...Option) *Deployment {
	tb.Helper()
	return startFor(tb, KindMasterReplica, opts)
}

// Sentinel starts a master, its replicas and three sentinels, which stop when the test ends.
func Sentinel(tb testing.TB, opts ...Option) *Deployment {
	tb.Helper()
	return startFor(tb, KindSentinel, opts)
}

// Cluster starts a cluster of three masters, which stops when the test ends.
func Cluster(tb testing.TB, opts ...Option) *Deployment {
	tb.Helper()
	return startFor(tb, KindCluster, opts)
}

// New starts a deployment of the given kind, which stops when the test ends.
func New(tb testing.TB, kind Kind, opts ...Option) *Deployment {
	tb.Helper()
	return startFor(tb, kind, opts)
}

func startFor(tb testing.TB, kind Kind, opts []Option) *Deployment {
	tb.Helper()
	d, err := Start(tb.Context(), kind, opts...)
	if err != nil {
		tb.Fatal(err)
	}
	tb.Cleanup(func() {
		if tb.Failed() && os.Getenv("REDISTEST_LOGS") != "" {
			for _, s := range d.listAllServers() {
				tb.Logf("log of %s:\n%s", s, s.Log())
			}
		}
		d.Close()
	})
	return d
}

// Start starts a deployment and returns once it is healthy. ctx bounds only
// the start, which takes at most a minute. The caller must call Close.
func Start(ctx context.Context, kind Kind, opts ...Option) (*Deployment, error) {
	o, err := newOptions(kind, opts)
	if err != nil {
		return nil, fmt.Errorf("redistest: %w", err)
	}
	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	for attempt := 1; ; attempt++ {
		d := &Deployment{kind: kind, opts: &o, secret: new(rand.Text())}
		err := d.start(ctx)
		if err == nil {
			return d, nil
		}
		d.Close()
		// A program that knows nothing of our reservations may have taken a port.
		if !errors.Is(err, errPortTaken) || attempt == 3 {
			return nil, fmt.Errorf("redistest: start %s: %w", kind, err)
		}
	}
}

func (d *Deployment) start(ctx context.Context) error {
	if err := d.prepare(ctx); err != nil {
		return err
	}
	masters := 1
	if d.kind == KindCluster {
		masters = clusterMasters
	}
	if err := d.addServers(&d.servers, masters*(1+d.opts.replicas), false); err != nil {
		return err
	}
	d.master.Store(d.servers[0])
	for _, s := range d.servers {
		if err := s.writeDataConfig(d.firstMasterOf(s)); err != nil {
			return err
		}
	}
	if d.kind == KindCluster {
		if err := d.writeClusterLayout(); err != nil {
			return err
		}
	}
	// A replica that finds no master waits a second before it tries again.
	for _, group := range [][]*Server{d.servers[:masters], d.servers[masters:]} {
		if err := startAll(ctx, group); err != nil {
			return err
		}
	}
	if d.kind == KindSentinel {
		if err := d.startSentinels(ctx); err != nil {
			return err
		}
	}
	return poll(ctx, func() error { return d.checkHealth(ctx) })
}

func (d *Deployment) prepare(ctx context.Context) (err error) {
	if d.program, err = findProgram(); err != nil {
		return err
	}
	if d.version, err = readVersion(ctx, d.program); err != nil {
		return err
	}
	temp, err := filepath.Abs(os.TempDir())
	if err != nil {
		return err
	}
	if d.dir, err = os.MkdirTemp(temp, "redistest-"); err != nil {
		return err
	}
	if d.supervisor, err = newSupervisor(d.dir); err != nil {
		return err
	}
	if d.opts.tls != nil {
		d.tls, err = writeCertificates(d.dir, *d.opts.tls)
	}
	return err
}

func (d *Deployment) addServers(list *[]*Server, n int, sentinel bool) error {
	for range n {
		s := &Server{d: d, sentinel: sentinel}
		*list = append(*list, s)
		if err := s.init(); err != nil {
			return err
		}
	}
	return nil
}

// firstMasterOf returns the master that s follows at the start, or nil if s starts as one.
func (d *Deployment) firstMasterOf(s *Server) *Server {
	masters := len(d.servers) / (1 + d.opts.replicas)
	if i := slices.Index(d.servers, s); i >= masters {
		return d.servers[i%masters]
	}
	return nil
}

func startAll(ctx context.Context, servers []*Server) error {
	group, ctx := errgroup.WithContext(ctx)
	for _, s := range servers {
		group.Go(func() error { return s.start(ctx) })
	}
	return group.Wait()
}

// Close stops the servers and removes their files. It may be called again.
func (d *Deployment) Close() {
	d.closeOnce.Do(func() {
		d.closed.Store(true)
		d.admin.close()
		for _, s := range slices.Backward(d.listAllServers()) {
			s.close()
		}
		if d.supervisor != nil {
			d.supervisor.close()
		}
		_ = os.RemoveAll(d.dir)
	})
}

// Kind returns the topology.
func (d *Deployment) Kind() Kind { return d.kind }

// Version returns the version of the server program.
func (d *Deployment) Version() Version { return d.version }

// Servers returns the data nodes, up or not. Those that started as masters come first.
func (d *Deployment) Servers() []*Server { return slices.Clone(d.servers) }

// Sentinels returns the sentinels, up or not.
func (d *Deployment) Sentinels() []*Server { return slices.Clone(d.sentinels) }

func (d *Deployment) listAllServers() []*Server { return slices.Concat(d.servers, d.sentinels) }

// serverAt returns the data node that announces addr, or nil.
func (d *Deployment) serverAt(addr string) *Server {
	for _, s := range d.servers {
		if s.Addr() == addr {
			return s
		}
	}
	return nil
}

func filter(servers []*Server, keep func(*Server) bool) []*Server {
	return slices.DeleteFunc(slices.Clone(servers), func(s *Server) bool { return !keep(s) })
}

// poll calls check until it passes. When ctx ends first, the error says what was still wrong.
func poll(ctx context.Context, check func() error) error {
	var last error
	for wait := 2 * time.Millisecond; ; wait = min(2*wait, 25*time.Millisecond) {
		err := check()
		if err == nil {
			return nil
		}
		if last == nil || ctx.Err() == nil {
			last = err
		}
		select {
		case <-ctx.Done():
			return fmt.Errorf("%w: %w", ctx.Err(), last)
		case <-time.After(wait):
		}
	}
}
