package redistest

import (
	"fmt"
	"math/rand/v2"
	"net"
	"strconv"
)

const (
	loopback = "127.0.0.1"

	// Ports and their bus ports lie below every system's ephemeral range, so
	// no outgoing socket takes the port of a server that is down.
	firstPort = 12000
	portCount = 10000
	busOffset = 10000 // fixed in Redis 6.2
)

// port is a TCP port reserved for one server or relay. The reservation is the
// UDP port of the same number: every process sees it, it leaves the TCP port
// free to be bound again and again, and it ends with its owner.
type port struct {
	number      int
	reservation net.PacketConn
}

// reservePort reserves a port together with its cluster bus port, which no other reservation can map to.
func reservePort() (*port, error) {
	var err error
	for range 200 {
		p := &port{number: firstPort + rand.IntN(portCount)}
		if p.reservation, err = net.ListenPacket("udp4", p.addr()); err != nil {
			continue
		}
		if err = checkFree(p.addr(), p.busAddr()); err == nil {
			return p, nil
		}
		p.release()
	}
	return nil, fmt.Errorf("no free loopback port: %w", err)
}

func checkFree(addrs ...string) error {
	for _, addr := range addrs {
		l, err := net.Listen("tcp4", addr)
		if err != nil {
			return err
		}
		_ = l.Close()
	}
	return nil
}

func (p *port) addr() string    { return address(p.number) }
func (p *port) busAddr() string { return address(p.number + busOffset) }
func (p *port) release()        { _ = p.reservation.Close() }

func address(port int) string { return net.JoinHostPort(loopback, strconv.Itoa(port)) }
