package conninfo

import (
	"net"
	"syscall"
	"testing"
)

func TestSocketOptions(t *testing.T) {
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	type option struct{ level, name int }
	enabled, timeout := option{syscall.SOL_SOCKET, syscall.SO_KEEPALIVE}, option{syscall.IPPROTO_TCP, tcpUserTimeout}
	idle, interval, count := option{syscall.IPPROTO_TCP, syscall.TCP_KEEPIDLE}, option{syscall.IPPROTO_TCP, syscall.TCP_KEEPINTVL}, option{syscall.IPPROTO_TCP, syscall.TCP_KEEPCNT}
	for text, want := range map[string]map[option]int{
		"":             {enabled: 1, idle: 10, interval: 5, count: 4},
		"keepalives=0": {enabled: 0},
		"keepalives_idle=77 keepalives_interval=7 keepalives_count=3": {enabled: 1, idle: 77, interval: 7, count: 3},
		"tcp_user_timeout=12000": {timeout: 12000},
	} {
		cfg, err := Parse("host=db " + text)
		if err != nil {
			t.Fatal(err)
		}
		conn, err := cfg.DialFunc(t.Context(), "tcp", listener.Addr().String())
		if err != nil {
			t.Fatal(err)
		}
		raw, err := conn.(*net.TCPConn).SyscallConn()
		if err == nil {
			err = raw.Control(func(fd uintptr) {
				for o, value := range want {
					if got, err := syscall.GetsockoptInt(int(fd), o.level, o.name); got != value || err != nil {
						t.Errorf("%q: option %v is %d, not %d: %v", text, o, got, value, err)
					}
				}
			})
		}
		if _ = conn.Close(); err != nil {
			t.Fatal(err)
		}
	}
}
