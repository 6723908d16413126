package conninfo

import (
	"errors"
	"strings"
	"syscall"
)

// tcpUserTimeout is Linux's TCP_USER_TIMEOUT, which package syscall lacks on some processors.
const tcpUserTimeout = 0x12

// userTimeout returns a dialer's Control that limits how long sent data may go unacknowledged.
func userTimeout(milliseconds int) func(network, address string, c syscall.RawConn) error {
	return func(network, _ string, c syscall.RawConn) error {
		if !strings.HasPrefix(network, "tcp") {
			return nil
		}
		var refused error
		err := c.Control(func(fd uintptr) {
			refused = syscall.SetsockoptInt(int(fd), syscall.IPPROTO_TCP, tcpUserTimeout, milliseconds)
		})
		return errors.Join(err, refused)
	}
}
