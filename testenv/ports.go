package testenv

import (
	"errors"
	"math/rand/v2"
	"net"
	"strconv"
	"sync"
)

// The ports lie below the range of outgoing connections, so that none takes one while a server restarts.
const (
	firstPort     = 10000
	portsPerBlock = 100
	portBlocks    = 220
)

// ports hands out the ports of one block after another. A process claims a block by listening
// on its first port, so test packages that run side by side never pick the same port.
var ports struct {
	sync.Mutex
	claims    []net.Listener
	next, end int
}

// FreeAddr returns an unused loopback address.
func FreeAddr() (string, error) {
	ports.Lock()
	defer ports.Unlock()
	for {
		if ports.next == ports.end {
			if err := claimBlock(); err != nil {
				return "", err
			}
		}
		listener, err := listen(ports.next)
		ports.next++
		if err == nil {
			return listener.Addr().String(), listener.Close()
		}
	}
}

func claimBlock() error {
	for _, block := range rand.Perm(portBlocks) {
		first := firstPort + block*portsPerBlock
		if claim, err := listen(first); err == nil {
			ports.claims = append(ports.claims, claim)
			ports.next, ports.end = first+1, first+portsPerBlock
			return nil
		}
	}
	return errors.New("find a free port: every block of ports is taken")
}

func listen(port int) (net.Listener, error) {
	return net.Listen("tcp", "127.0.0.1:"+strconv.Itoa(port))
}
