package kafka_test

import (
	"context"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/pgsource/pgsource/internal/kafka"
)

func TestATailWaitsOnlyForTransactionsThatConcernIt(t *testing.T) {
	f := newFixture(t, nil)
	tail, err := kafka.OpenTail(t.Context(), f.cl, f.topic, func(r *kgo.Record) bool { return string(r.Value) != "stranger" })
	f.must(err)
	got := ""
	collect := func(r *kgo.Record) error { //nolint:unparam // a tail takes this type
		got += string(r.Value)
		return nil
	}
	expect := func(read func(context.Context, func(*kgo.Record) error) error, want string) {
		t.Helper()
		f.must(read(t.Context(), collect))
		if got != want {
			t.Fatalf("read %q, want %q", got, want)
		}
	}

	f.must(kafka.Write(t.Context(), f.cfg, f.records("a")...))
	stranger := f.leaveOpen(f.topic+"-stranger", "stranger")
	f.leaveOpen(f.topic, "aborted")
	f.must(f.fence(0).Commit(t.Context(), f.records("b", "c")))
	expect(tail.Read, "abc")

	// A record outside any transaction keeps its place behind an open one.
	ours := f.leaveOpen(f.topic, "d")
	f.must(kafka.Write(t.Context(), f.cfg, f.records("e")...))
	expect(tail.Poll, "abc")
	ctx, cancel := context.WithTimeout(t.Context(), time.Second)
	defer cancel()
	if err := tail.Read(ctx, collect); err == nil {
		t.Fatalf("a read stopped short with %q", got)
	}
	f.must(ours.EndTransaction(t.Context(), kgo.TryCommit))
	expect(tail.Read, "abcde")

	f.must(stranger.EndTransaction(t.Context(), kgo.TryCommit))
	f.must(f.fence(0).Commit(t.Context(), f.records("f")))
	expect(tail.Read, "abcdef")
}
