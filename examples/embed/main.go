// Command embed shows how a program runs a connector of its own. It drains the first
// connector of pgsource.hcl.
//
//	go run ./examples/embed
package main

import (
	"context"
	"fmt"
	"log"
	"os"
	"os/signal"

	"github.com/hashicorp/go-hclog"

	"github.com/pgsource/pgsource/config"
	"github.com/pgsource/pgsource/connector"
)

func main() {
	if err := run(); err != nil {
		log.Fatal(err)
	}
}

func run() error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	file, err := config.Load("pgsource.hcl")
	if err != nil {
		return err
	}
	c := connector.New(file.Kafka, file.Connectors[0], hclog.Default())
	if err := c.Drain(ctx); err != nil { // Run would go on until ctx ends
		return err
	}
	fmt.Println("records written:", c.Status().Records)
	return nil
}
