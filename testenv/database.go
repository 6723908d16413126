package testenv

import (
	"context"
	"crypto/rand"
	"fmt"
	"strings"
	"testing"
	"time"
)

// Database is an empty database and the role that owns it. The role has LOGIN
// and REPLICATION, and is no superuser.
type Database struct {
	// Name is the name of both database and role.
	Name     string
	Password string
	// URL connects as the role, and AdminURL as the superuser.
	URL      string
	AdminURL string
}

// NewDatabase creates a database that ends with the test, slots included. The
// options are those of CREATE DATABASE, such as "ENCODING 'LATIN1'".
func (p *Postgres) NewDatabase(tb testing.TB, options ...string) *Database {
	tb.Helper()
	name, password := UniqueName(), rand.Text()
	must(tb, p.exec(tb.Context(),
		fmt.Sprintf("CREATE ROLE %s LOGIN REPLICATION PASSWORD '%s'", name, password),
		fmt.Sprintf("CREATE DATABASE %s OWNER %[1]s TEMPLATE template0 %s", name, strings.Join(options, " "))))
	tb.Cleanup(func() { p.dropDatabase(name) })
	return &Database{Name: name, Password: password, URL: p.url(name, password, name), AdminURL: p.URL(name)}
}

// dropDatabase frees slots and WAL for later tests. It may fail, as the cluster
// is removed in the end.
func (p *Postgres) dropDatabase(name string) {
	ctx, cancel := context.WithTimeout(context.Background(), 10*time.Second)
	defer cancel()
	_ = p.exec(ctx,
		"SET synchronous_commit = local",
		fmt.Sprintf("SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity WHERE datname = '%s'", name),
		fmt.Sprintf("DROP DATABASE %s (FORCE)", name))
}
