package simulation

import (
	"bytes"
	"fmt"
	"strconv"
	"testing"

	"github.com/pgsource/pgsource/internal/engine/sequencer"
	"github.com/pgsource/pgsource/internal/postgres/row"
	"github.com/pgsource/pgsource/snapshot"
	"github.com/pgsource/pgsource/wal"
)

const benchRows = 10_000

// benchWorld returns a sequencer that streams, and rows of about 200 bytes.
func benchWorld(b *testing.B) (*world, []row.Packed) {
	w, err := newWorld(1, "", map[string]int{})
	if err != nil {
		b.Fatal(err)
	}
	w.limits = sequencer.DefaultLimits
	if err := w.restart(false); err != nil {
		b.Fatal(err)
	}
	w.seq.Feed([]wal.Message{{Kind: wal.Keepalive, LSN: w.server.flushed}, {Kind: wal.Describe, Relation: relation(keyed)}})
	w.seq.Acked(w.seq.Take(), w.limits.Batch)
	rows := make([]row.Packed, benchRows)
	for i := range rows {
		rows[i] = row.Pack(nil, [][]byte{[]byte(strconv.Itoa(i)), []byte("1"), bytes.Repeat([]byte("some words "), 17)})
	}
	b.ReportAllocs()
	return w, rows
}

// flush acks the output, which must have all the rows.
func (w *world) flush(b *testing.B) {
	batch := w.seq.Take()
	if w.seq.Acked(batch, w.limits.Batch); len(batch.Records) < benchRows {
		b.Fatalf("a batch has %d records: %v", len(batch.Records), w.seq.Err())
	}
}

func reportPerRow(b *testing.B) {
	b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*benchRows), "ns/row")
}

// BenchmarkFeed takes a batch of inserts from messages to records.
func BenchmarkFeed(b *testing.B) {
	for _, size := range []int{1, 100} {
		b.Run(fmt.Sprint(size, " per transaction"), func(b *testing.B) {
			w, rows := benchWorld(b)
			var input []wal.Message
			for lsn := w.server.flushed; b.Loop(); input = input[:0] {
				for at := 0; at < benchRows; at, lsn = at+size, lsn+1 {
					input = append(input, wal.Message{Kind: wal.Begin, LSN: lsn, XID: 7})
					for _, packed := range rows[at : at+size] {
						input = append(input, wal.Message{Kind: wal.Insert, Table: keyed, New: packed})
					}
					input = append(input, wal.Message{Kind: wal.Commit, LSN: lsn + 1})
				}
				w.seq.Feed(input)
				w.flush(b)
			}
			reportPerRow(b)
		})
	}
}

// BenchmarkDeliver takes a chunk from drafts to records, which is the part that no reader can do.
func BenchmarkDeliver(b *testing.B) {
	w, rows := benchWorld(b)
	task := w.seq.Task(0)
	chunk := snapshot.Chunk{Generation: task.Generation, Kind: snapshot.Rows, Snapshot: w.server.snapshot(), Rows: rows, Bound: []string{"1"}}
	for b.Loop() {
		b.StopTimer()
		chunk.Drafts = nil
		for _, packed := range rows {
			chunk.Drafts = append(chunk.Drafts, task.Draft(packed, chunk.Time))
		}
		b.StartTimer()
		w.seq.Deliver(&chunk)
		w.flush(b)
	}
	reportPerRow(b)
}
