package conninfo

import (
	"errors"
	"net/netip"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
)

// useHostAddresses carries out hostaddr: each address is dialled in the place of its
// host, whose name still counts for the certificate and the password file.
func useHostAddresses(text string, cfg *pgx.ConnConfig) (_ *pgx.ConnConfig, err error) {
	list := cfg.RuntimeParams["hostaddr"]
	if list == "" {
		delete(cfg.RuntimeParams, "hostaddr")
		return cfg, nil
	}
	addresses := strings.Split(list, ",")
	for _, address := range addresses {
		if ip, err := netip.ParseAddr(address); address != "" && (err != nil || ip.Zone() != "") {
			return nil, errors.New("set hostaddr to a numeric IP address without a zone, and give a name as host")
		}
	}
	// Without a host pgx has chosen a Unix socket, and so has ignored sslmode.
	if len(cfg.Fallbacks) == 0 && isSocket(Attempts(cfg)[0]) {
		if cfg, err = parse(withHost(text, list)); err != nil {
			return nil, err
		}
	}
	attempts, perHost := Attempts(cfg), 1
	if len(attempts) > 1 && (attempts[0].TLSConfig == nil) != (attempts[1].TLSConfig == nil) {
		perHost = 2
	}
	if len(attempts) != perHost*len(addresses) || slices.ContainsFunc(attempts, isSocket) {
		return nil, errors.New("give one host name for each address in hostaddr")
	}
	for i, attempt := range attempts {
		if address := addresses[i/perHost]; address != "" {
			attempt.Host = address
		}
	}
	cfg.Host = attempts[0].Host
	delete(cfg.RuntimeParams, "hostaddr")
	return cfg, nil
}

func isSocket(attempt *pgconn.FallbackConfig) bool {
	network, _ := pgconn.NetworkAddress(attempt.Host, attempt.Port)
	return network == "unix"
}

// withHost adds a host that needs no quoting to a connection string.
func withHost(text, host string) string {
	switch {
	case !strings.HasPrefix(text, "postgres://") && !strings.HasPrefix(text, "postgresql://"):
		return text + " host=" + host
	case strings.Contains(text, "?"):
		return strings.TrimSuffix(text, "&") + "&host=" + host
	}
	return text + "?host=" + host
}
