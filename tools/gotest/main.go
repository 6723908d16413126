// Command gotest is go test with one Kafka broker and one build of pgsource for all the
// packages, each of which would otherwise make its own. Run it in the repository's root:
//
//	go run ./tools/gotest -p=2 -parallel=4 ./internal/test/e2e/...
//
// With -race, pgsource is built with the race detector too.
package main

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/pgsource/pgsource/internal/test/harness"
	"github.com/pgsource/pgsource/testenv"
)

func main() {
	err := run(os.Args[1:])
	testenv.Cleanup()
	if err != nil {
		fmt.Fprintln(os.Stderr, "gotest:", err)
		os.Exit(1)
	}
}

func run(args []string) error {
	var setup errgroup.Group
	setup.Go(shareBroker)
	setup.Go(func() error { return shareBinary(slices.Contains(args, "-race")) })
	if err := setup.Wait(); err != nil {
		return err
	}
	// go test cannot see that the binary has changed, so it must not reuse a result.
	return goTool(append([]string{"test", "-count=1"}, args...)...)
}

func shareBroker() error {
	if os.Getenv(testenv.BrokersVariable) != "" {
		return nil
	}
	kafka, err := testenv.StartKafka(testenv.KafkaOptions{})
	if err != nil {
		return err
	}
	return os.Setenv(testenv.BrokersVariable, strings.Join(kafka.Brokers, ","))
}

func shareBinary(race bool) error {
	dir, err := testenv.TempDir()
	if err != nil {
		return err
	}
	path := filepath.Join(dir, "pgsource")
	err = goTool("build", fmt.Sprint("-race=", race), "-o", path, "./cmd/pgsource")
	return errors.Join(err, os.Setenv(harness.BinaryVariable, path))
}

func goTool(args ...string) error {
	cmd := exec.Command("go", args...)
	cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
	if err := cmd.Run(); err != nil {
		return fmt.Errorf("go %s: %w", args[0], err)
	}
	return nil
}
