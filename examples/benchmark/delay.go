package main

import (
	"bytes"
	"io"
	"net"
	"time"
)

// startDelayProxy forwards loopback connections to target for as long as the
// process lives, and returns its address. What clients send arrives late, but
// is not throttled, as on a long cable.
func startDelayProxy(target string, delay time.Duration) (string, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return "", err
	}
	go func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			go forwardLate(client, target, delay)
		}
	}()
	return listener.Addr().String(), nil
}

func forwardLate(client net.Conn, target string, delay time.Duration) {
	defer client.Close()
	server, err := net.Dial("tcp", target)
	if err != nil {
		return
	}
	type packet struct {
		data []byte
		due  time.Time
	}
	cable := make(chan packet, 256)
	go func() {
		defer close(cable)
		buffer := make([]byte, 64<<10)
		for {
			n, err := client.Read(buffer)
			if err != nil {
				return
			}
			cable <- packet{bytes.Clone(buffer[:n]), time.Now().Add(delay)}
		}
	}()
	go func() {
		defer server.Close()
		for p := range cable {
			time.Sleep(time.Until(p.due))
			_, _ = server.Write(p.data) // a broken connection ends the copy below
		}
	}()
	_, _ = io.Copy(client, server)
}
