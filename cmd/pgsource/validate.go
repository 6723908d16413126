package main

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/pgsource/pgsource/config"
)

func validateCommand(a *app) *cobra.Command {
	return &cobra.Command{
		Use:   "validate",
		Short: "Check the configuration file, without connecting",
		Long: `Check the configuration file and report every mistake with its line and fix.
It connects to nothing, but evaluates env() and file().`,
		Example: `  pgsource validate
  pgsource validate --config shop.hcl --json`,
		Args: cobra.NoArgs,
		RunE: action(func(context.Context, []string) error { return a.validate() }),
	}
}

type validation struct {
	Valid      bool                `json:"valid"`
	Connectors []string            `json:"connectors,omitempty"`
	Mistakes   config.InvalidError `json:"mistakes,omitempty"`
}

func (a *app) validate() error {
	file, err := a.load()
	if err != nil {
		return a.reportMistakes(err)
	}
	if a.json {
		return a.printJSON(validation{Valid: true, Connectors: connectorNames(file)})
	}
	_, err = fmt.Fprintf(a.stdout, "%s is valid. Connectors: %s\n", a.path, strings.Join(connectorNames(file), ", "))
	return err
}

// reportMistakes prints an invalid file's mistakes as the report, if that is to be JSON.
func (a *app) reportMistakes(err error) error {
	if mistakes, ok := errors.AsType[config.InvalidError](err); ok && a.json {
		return exitError{exitUsage, a.printJSON(validation{Mistakes: mistakes})}
	}
	return err
}
