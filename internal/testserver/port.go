package testserver

import (
	"fmt"
	"math/rand/v2"
	"net"
	"strconv"
)

// The range lies below the ephemeral ports of Linux and macOS, so no client
// socket takes a server's port while that server is starting or down.
const (
	firstPort = 26000
	portCount = 6000
)

// port is a loopback TCP port that no other user of this package will pick.
// The lock is the UDP port of the same number: it holds across processes and
// users, and the kernel releases it when its holder dies.
type port struct {
	number string
	lock   net.PacketConn
}

func (p port) addr() string { return net.JoinHostPort("127.0.0.1", p.number) }

func reservePort() (port, error) {
	var err error
	for range 100 {
		var p port
		if p, err = lockPort(strconv.Itoa(firstPort + rand.IntN(portCount))); err == nil {
			return p, nil
		}
	}
	return port{}, fmt.Errorf("no free loopback port: %w", err)
}

func lockPort(number string) (port, error) {
	p := port{number: number}
	var err error
	if p.lock, err = net.ListenPacket("udp", p.addr()); err != nil {
		return port{}, err
	}
	probe, err := net.Listen("tcp", p.addr())
	if err != nil {
		p.lock.Close()
		return port{}, err
	}
	probe.Close()
	return p, nil
}
