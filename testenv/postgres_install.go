package testenv

import (
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"strconv"
	"sync"
	"syscall"
)

// installation is the PostgreSQL binaries and the account that runs them.
type installation struct {
	bin string
	// account is nil unless this process is root, as which PostgreSQL will not run.
	account *syscall.Credential
	// password is the superuser's.
	password string
}

var findInstallation = sync.OnceValues(func() (*installation, error) {
	return newInstallation(os.Getenv("PGSOURCE_TEST_POSTGRES"))
})

func newInstallation(choice string) (*installation, error) {
	bin, err := findPostgres(choice)
	if err != nil {
		return nil, err
	}
	in := &installation{bin: bin, password: rand.Text()}
	if os.Geteuid() == 0 {
		in.account, err = lookUpAccount("nobody")
	}
	return in, err
}

// findPostgres returns the directory of the chosen binaries.
func findPostgres(choice string) (string, error) {
	if choice == "" {
		if initdb, err := exec.LookPath("initdb"); err == nil {
			initdb, err = filepath.EvalSymlinks(initdb)
			return filepath.Dir(initdb), err
		}
		if debian, _ := filepath.Glob("/usr/lib/postgresql/[1-9][0-9]/bin/initdb"); len(debian) > 0 {
			return filepath.Dir(debian[len(debian)-1]), nil
		}
		return "", errors.New("no PostgreSQL server is installed: run scripts/setup demo, or put initdb on PATH")
	}
	// scripts/install-postgres writes to one of the last two.
	cache, _ := os.UserCacheDir()
	for _, dir := range []string{
		choice,
		filepath.Join("/usr/lib/postgresql", choice, "bin"),
		filepath.Join("/var/cache/pgsource", "postgresql-"+choice, "bin"),
		filepath.Join(cache, "pgsource", "postgresql-"+choice, "bin"),
	} {
		if _, err := os.Stat(filepath.Join(dir, "initdb")); err == nil {
			return filepath.Abs(dir)
		}
	}
	return "", fmt.Errorf("PGSOURCE_TEST_POSTGRES=%s is not installed: name a directory that holds initdb, or a version from scripts/install-postgres", choice)
}

func lookUpAccount(name string) (*syscall.Credential, error) {
	account, err := user.Lookup(name)
	if err != nil {
		return nil, fmt.Errorf("find an account to run PostgreSQL: %w", err)
	}
	uid, uidErr := strconv.Atoi(account.Uid)
	gid, gidErr := strconv.Atoi(account.Gid)
	return &syscall.Credential{Uid: uint32(uid), Gid: uint32(gid)}, errors.Join(uidErr, gidErr)
}

// command runs a program as the server's account, untouched by the user's PG variables.
func (in *installation) command(path string, args ...string) *exec.Cmd {
	cmd := exec.Command(path, args...)
	cmd.Dir = "/"
	cmd.Env = []string{"PATH=" + os.Getenv("PATH"), "LC_ALL=C"}
	cmd.SysProcAttr = &syscall.SysProcAttr{Credential: in.account}
	return cmd
}

func (in *installation) tool(name string, args ...string) *exec.Cmd {
	return in.command(filepath.Join(in.bin, name), args...)
}

// own hands a file to the server's account.
func (in *installation) own(path string) error {
	if in.account == nil {
		return nil
	}
	return os.Chown(path, int(in.account.Uid), int(in.account.Gid))
}

func (in *installation) tempDir() (string, error) {
	dir, err := TempDir()
	if err != nil {
		return "", err
	}
	return dir, in.own(dir)
}

// initdb makes a cluster with a system identifier of its own.
func (in *installation) initdb(dataDir string) error {
	pwfile := dataDir + ".password"
	if err := errors.Join(os.WriteFile(pwfile, []byte(in.password), 0o600), in.own(pwfile)); err != nil {
		return err
	}
	if err := run(in.tool("initdb", "-D", dataDir, "--username=postgres", "--pwfile", pwfile,
		"--auth=scram-sha-256", "--encoding=UTF8", "--locale=C", "--no-sync")); err != nil {
		return err
	}
	// At epoch 0, code that confuses 32-bit and 64-bit transaction ids would pass.
	return run(in.tool("pg_resetwal", "--epoch=7", dataDir))
}

// template is a data directory to copy, which is far cheaper than initdb.
var template = sync.OnceValues(func() (string, error) {
	in, err := findInstallation()
	if err != nil {
		return "", err
	}
	dir, err := in.tempDir()
	if err != nil {
		return "", err
	}
	dataDir := filepath.Join(dir, "data")
	return dataDir, in.initdb(dataDir)
})
