package topology

import (
	"net"
	"slices"
	"strconv"
	"strings"
)

// EvictionRisk says which keys a server may evict. A higher value is worse.
type EvictionRisk uint8

const (
	// EvictsNothing is the policy noeviction, or no maxmemory.
	EvictsNothing EvictionRisk = iota
	// EvictsVolatile is a volatile-* policy with a limit, or a policy that cannot be read.
	EvictsVolatile
	// EvictsAllKeys is an allkeys-* policy with a limit.
	EvictsAllKeys
)

// Server is what one server reports about itself.
type Server struct {
	// HasInfo says that INFO answered. Without it, only the fields down to AckCount can be set.
	HasInfo, IsMaster, IsLoading bool
	// ProcessID changes when the server restarts. It is empty if a restart cannot be detected.
	ProcessID string
	Version   string
	// Links are a master's replica connections. HasLinks says that INFO or ROLE listed them.
	Links    []Link
	HasLinks bool
	// RefusesWait says that the server lacks WAIT, or the ACL denies it.
	RefusesWait bool
	// AckCount is the reply to a WAIT. It is set only without INFO.
	AckCount int

	// ReplicationID names the history of writes, and Offset is the position in it.
	ReplicationID string
	Offset        int64
	// PreviousReplicationID is the history that a promoted replica followed, up to PromotionOffset.
	PreviousReplicationID string
	PromotionOffset       int64
	// NeverReplicated says that this process has received nothing from a master. A master that
	// restarts from a snapshot also reports a PreviousReplicationID, and differs only in this.
	NeverReplicated bool
	// IsSynced says that a replica is connected to its master, and IsSyncing that it is receiving a snapshot.
	IsSynced, IsSyncing bool

	// EvictionPolicy is empty if it is unknown.
	EvictionPolicy string
	HasMemoryLimit bool
}

// Link is one entry of a master's list of replicas.
type Link struct {
	// Addr is the address that the replica announces. A second link with the same address has a suffix.
	Addr     string
	IsOnline bool
	// Offset is the last position that the replica acknowledged, Lag whole seconds ago.
	Offset int64
	Lag    int
}

// IsPromotable is false for a backup tool, which replicates but listens on no port.
func (l Link) IsPromotable() bool {
	return !strings.HasSuffix(strings.TrimRight(l.Addr, duplicateSuffix), ":0")
}

const duplicateSuffix = "+"

// Eviction returns the risk that the server's policy and limit imply.
func (s *Server) Eviction() EvictionRisk {
	switch {
	case s.EvictionPolicy == "":
		return EvictsVolatile
	case s.EvictionPolicy == "noeviction" || !s.HasMemoryLimit:
		return EvictsNothing
	case strings.HasPrefix(s.EvictionPolicy, "allkeys"):
		return EvictsAllKeys
	}
	return EvictsVolatile
}

// FindLink returns the link with the given address.
func (s *Server) FindLink(addr string) (Link, bool) {
	if i := slices.IndexFunc(s.Links, func(l Link) bool { return l.Addr == addr }); i >= 0 {
		return s.Links[i], true
	}
	return Link{}, false
}

func (s *Server) addLink(link Link) {
	for _, other := range s.Links {
		if other.Addr == link.Addr {
			link.Addr += duplicateSuffix
		}
	}
	s.Links = append(s.Links, link)
}

// ParseInfo reads any sections of INFO. HasInfo is set if they include the replication section.
func ParseInfo(text string) Server {
	s := Server{HasMemoryLimit: true} // a managed server may report its policy and hide its limit
	for line := range strings.Lines(text) {
		switch name, value, _ := strings.Cut(strings.TrimSpace(line), ":"); name {
		case "run_id":
			s.ProcessID = value
		case "redis_version":
			s.Version = value
		case "loading":
			s.IsLoading = value == "1"
		case "maxmemory":
			s.HasMemoryLimit = value != "0"
		case "maxmemory_policy":
			s.EvictionPolicy = value
		case "total_net_repl_input_bytes":
			s.NeverReplicated = value == "0"
		case "role":
			s.HasInfo, s.HasLinks, s.IsMaster = true, true, value == "master"
		case "master_link_status":
			s.IsSynced = value == "up"
		case "master_sync_in_progress":
			s.IsSyncing = value == "1"
		case "master_replid":
			s.ReplicationID = value
		case "master_replid2":
			if strings.Trim(value, "0") != "" {
				s.PreviousReplicationID = value
			}
		case "master_repl_offset":
			s.Offset = parseInt(value)
		case "second_repl_offset":
			s.PromotionOffset = parseInt(value) - 1
		default:
			if strings.HasPrefix(name, "slave") && strings.HasPrefix(value, "ip=") {
				s.addLink(parseLink(value))
			}
		}
	}
	return s
}

func parseLink(text string) (link Link) {
	var host, port string
	for field := range strings.SplitSeq(text, ",") {
		switch name, value, _ := strings.Cut(field, "="); name {
		case "ip":
			host = value
		case "port":
			port = value
		case "state":
			link.IsOnline = value == "online"
		case "offset":
			link.Offset = parseInt(value)
		case "lag":
			link.Lag = int(parseInt(value))
		}
	}
	link.Addr = net.JoinHostPort(host, port)
	return link
}

// parseInt returns 0 for text that is not a number.
func parseInt(text string) int64 {
	n, _ := strconv.ParseInt(text, 10, 64)
	return n
}
