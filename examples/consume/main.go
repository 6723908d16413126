// Command consume shows how a program reads a table's topic. It keeps a copy of the table
// in memory, and prints each change until it is interrupted.
//
//	go run ./examples/consume localhost:9092 shop.public.orders
//
// It expects the default record format, and a table with a key.
package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"os"
	"os/signal"
	"strings"

	"github.com/twmb/franz-go/pkg/kgo"
)

func main() {
	if len(os.Args) != 3 {
		log.Fatal("usage: consume BROKERS TOPIC")
	}
	if err := run(strings.Split(os.Args[1], ","), os.Args[2]); err != nil {
		log.Fatal(err)
	}
}

func run(brokers []string, topic string) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	client, err := kgo.NewClient(
		kgo.SeedBrokers(brokers...),
		kgo.ConsumeTopics(topic),
		// Without this, the records of aborted transactions arrive too.
		kgo.FetchIsolationLevel(kgo.ReadCommitted()),
		// Say so if the brokers cannot be reached, or the topic does not exist.
		kgo.KeepRetryableFetchErrors(),
		kgo.WithLogger(kgo.BasicLogger(os.Stderr, kgo.LogLevelWarn, nil)),
	)
	if err != nil {
		return err
	}
	defer client.Close()

	rows := table{}
	for {
		fetches := client.PollFetches(ctx)
		if ctx.Err() != nil {
			return nil
		}
		fetches.EachError(func(_ string, _ int32, err error) { log.Printf("read %s: %v", topic, err) })
		for record := range fetches.RecordsAll() {
			if err := rows.apply(record); err != nil {
				return fmt.Errorf("partition %d, offset %d: %w", record.Partition, record.Offset, err)
			}
		}
	}
}

// table has the rows by their keys.
type table map[string]json.RawMessage

func (t table) apply(record *kgo.Record) error {
	if record.Key == nil {
		return errors.New("the table has no key")
	}
	key := string(record.Key)
	if record.Value == nil { // a tombstone
		delete(t, key)
		fmt.Printf("delete %s, rows: %d\n", key, len(t))
		return nil
	}
	var change struct {
		Op    string          `json:"op"`
		After json.RawMessage `json:"after"`
	}
	if err := json.Unmarshal(record.Value, &change); err != nil {
		return err
	}
	if change.Op == "d" { // its tombstone comes next
		return nil
	}
	t[key] = change.After
	fmt.Printf("put %s, rows: %d\n", change.After, len(t))
	return nil
}
