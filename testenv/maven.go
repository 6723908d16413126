package testenv

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

const pomFormat = `<project>
<modelVersion>4.0.0</modelVersion>
<groupId>pgsource</groupId><artifactId>testenv</artifactId><version>0</version>
<dependencies>%s</dependencies>
</project>`

// Jars returns a directory that holds the Maven artifacts, each given as
// group:artifact:version, and all that they need at run time. Only the first
// call for a list runs Maven: the result stays in the user's cache.
func Jars(artifacts ...string) (string, error) {
	var dependencies strings.Builder
	for _, artifact := range artifacts {
		parts := strings.Split(artifact, ":")
		if len(parts) != 3 {
			return "", fmt.Errorf("artifact %q is not group:artifact:version", artifact)
		}
		fmt.Fprintf(&dependencies, "<dependency><groupId>%s</groupId><artifactId>%s</artifactId><version>%s</version></dependency>",
			parts[0], parts[1], parts[2])
	}
	pom := fmt.Appendf(nil, pomFormat, dependencies.String())

	cache, err := os.UserCacheDir()
	if err != nil {
		return "", err
	}
	dir := filepath.Join(cache, "pgsource", fmt.Sprintf("jars-%.6x", sha256.Sum256(pom)))
	if _, err := os.Stat(dir); err == nil {
		return dir, nil
	}
	if err := resolve(pom, dir); err != nil {
		return "", fmt.Errorf("resolve %s (scripts/setup installs Java and Maven): %w", strings.Join(artifacts, ", "), err)
	}
	return dir, nil
}

// resolve makes dir appear whole or not at all, as other processes may race for it.
func resolve(pom []byte, dir string) error {
	if err := os.MkdirAll(filepath.Dir(dir), 0o755); err != nil {
		return err
	}
	work, err := os.MkdirTemp(filepath.Dir(dir), "maven-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(work)
	if err := os.WriteFile(filepath.Join(work, "pom.xml"), pom, 0o600); err != nil {
		return err
	}
	mvn := exec.Command("mvn", "--batch-mode", "--quiet", "dependency:copy-dependencies", "-DincludeScope=runtime", "-DoutputDirectory=jars")
	mvn.Dir = work
	if err := run(mvn); err != nil {
		return err
	}
	if err := os.Rename(filepath.Join(work, "jars"), dir); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	return nil
}
