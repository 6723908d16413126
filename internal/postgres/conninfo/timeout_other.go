//go:build !linux

package conninfo

import "syscall"

// userTimeout does nothing: as in libpq, tcp_user_timeout has an effect on Linux only.
func userTimeout(int) func(network, address string, c syscall.RawConn) error { return nil }
