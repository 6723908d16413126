package conninfo

import (
	"cmp"
	"errors"
	"net"
	"strconv"

	"github.com/jackc/pgx/v5"
)

// TokenEndpoint prepares cfg for a login with an IAM token, and returns the host and port
// to make the token for. The server gets the token as it is, so only TLS is tried.
func TokenEndpoint(cfg *pgx.ConnConfig) (string, error) {
	for _, attempt := range Attempts(cfg) {
		if attempt.Host != cfg.Host || attempt.Port != cfg.Port {
			return "", errors.New(`with auth = "aws_iam", name one host: a token is good for one endpoint only`)
		}
		cfg.TLSConfig = cmp.Or(cfg.TLSConfig, attempt.TLSConfig)
	}
	if cfg.TLSConfig == nil {
		return "", errors.New(`with auth = "aws_iam", name a host and set sslmode=verify-full: a token is sent only over TLS`)
	}
	cfg.Fallbacks = nil
	// With hostaddr, Host is the address and only ServerName still has the name.
	return net.JoinHostPort(cmp.Or(cfg.TLSConfig.ServerName, cfg.Host), strconv.Itoa(int(cfg.Port))), nil
}
