package redistest

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"strconv"
)

// Isolate partitions a data node from its replicas or master, the sentinels and
// the cluster bus, silently and in both directions, while clients still reach
// it. An isolated master goes on taking writes after it is replaced: a split
// brain. (In a cluster it stops after the failure timeout.) [Server.Rejoin] ends it.
//
// It needs [WithRelays], and cannot be used with TLS, which hides the caller's identity.
func (s *Server) Isolate() error { return s.d.Partition(s) }

// Partition is [Server.Isolate] for several data nodes together, such as a master and
// one of its replicas. The connections that they have to each other keep working.
func (d *Deployment) Partition(servers ...*Server) error {
	for _, s := range servers {
		if s.relay == nil || d.tls != nil || s.sentinel {
			return errors.New("redistest: only a data node can be isolated, WithRelays and without TLS")
		}
	}
	id := d.lastPartitionID.Add(1)
	for _, s := range servers {
		s.partitionID.Store(id)
	}
	d.applyPartitions()
	return nil
}

// Rejoin ends the server's isolation. [Deployment.AwaitHealthy] waits until it has its role again.
func (s *Server) Rejoin() {
	if s.partitionID.Swap(0) != 0 {
		s.d.applyPartitions()
	}
}

// Heal ends every fault: it clears the faults of all relays, and rejoins, resumes or
// restarts each server that needs it. Then it waits until the deployment is healthy.
func (d *Deployment) Heal(ctx context.Context) error {
	for _, s := range d.listAllServers() {
		for _, r := range s.relays() {
			r.Heal()
		}
		s.Rejoin()
		s.Resume()
		if !s.Up() {
			if err := s.Restart(); err != nil {
				return err
			}
		}
	}
	return d.AwaitHealthy(ctx)
}

// applyPartitions tells each relay which connections to drop. Their first bytes identify the caller.
func (d *Deployment) applyPartitions() {
	d.partitioning.Lock()
	defer d.partitioning.Unlock()
	partitionIDs, handshakes := map[*Server]int64{}, map[*Server][]byte{}
	for _, s := range d.servers {
		port := strconv.Itoa(s.announcedPort())
		partitionIDs[s], handshakes[s] = s.partitionID.Load(), fmt.Appendf(nil, "listening-port\r\n$%d\r\n%s\r\n", len(port), port)
	}
	for _, s := range d.servers {
		s.relay.setPartition(func(l *link) bool {
			if !l.peer {
				return false
			}
			for caller, handshake := range handshakes {
				if bytes.Contains(l.head, handshake) {
					return partitionIDs[caller] != partitionIDs[s]
				}
			}
			return partitionIDs[s] != 0
		})
		if s.busRelay != nil {
			s.busRelay.setPartition(func(l *link) bool {
				const from, to = 40, 80 // where a bus message names its sender
				if len(l.head) < to {
					return partitionIDs[s] != 0
				}
				return partitionIDs[d.serverWithID(string(l.head[from:to]))] != partitionIDs[s]
			})
		}
	}
}
