package testenv

import (
	"errors"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
)

// NewPostgresOf is NewPostgres for one version, such as "14" or "17.4", whatever the environment chooses.
func NewPostgresOf(tb testing.TB, version string) *Postgres {
	tb.Helper()
	addr, err := FreeAddr()
	must(tb, err)
	p := &Postgres{Addr: addr}
	must(tb, p.initialize(version))
	tb.Cleanup(p.Close)
	must(tb, p.Start())
	return p
}

// Upgrade stops the server, runs pg_upgrade, and starts the new version at the same address.
func (p *Postgres) Upgrade(version string) error {
	p.Stop()
	old := *p
	defer func() { _ = os.RemoveAll(filepath.Dir(old.DataDir)) }()
	if err := p.initialize(version); err != nil {
		return err
	}
	// It reaches its servers by sockets in its working directory.
	cmd := p.install.tool("pg_upgrade", "--old-bindir", old.install.bin, "--old-datadir", old.DataDir, "--new-datadir", p.DataDir, "--username=postgres")
	cmd.Dir, cmd.Env = filepath.Dir(p.DataDir), append(cmd.Env, "PGPASSWORD="+p.install.password)
	if err := run(cmd); err != nil {
		return err
	}
	return p.Start()
}

// initialize gives p an empty cluster of a version.
func (p *Postgres) initialize(version string) error {
	shared, err := findInstallation()
	if err != nil {
		return err
	}
	in := *shared
	if in.bin, err = findPostgres(version); err != nil {
		return err
	}
	majorText, _, _ := strings.Cut(version, ".")
	major, err := strconv.Atoi(majorText)
	if err != nil {
		return err
	}
	dir, err := in.tempDir()
	if err != nil {
		return err
	}
	p.install, p.Major, p.DataDir, p.LogFile = &in, major, filepath.Join(dir, "data"), filepath.Join(dir, "log")
	if err := in.initdb(p.DataDir); err != nil {
		return err
	}
	// pg_upgrade wants both clusters to agree on checksums, which only 18 has by default.
	if major >= 18 {
		err = run(in.tool("pg_checksums", "--disable", "--no-sync", p.DataDir))
	}
	return errors.Join(err, p.WriteFile("postgresql.conf", []byte(strings.Join(defaultSettings, "\n")+"\n")))
}
