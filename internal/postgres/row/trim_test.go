package row

import (
	"bytes"
	"io"
	"math/rand/v2"
	"runtime"
	"testing"
	"testing/iotest"

	"github.com/jackc/pgx/v5/pgproto3"
)

func TestTrimLeavesOutOnlyWhatDoesNotFit(t *testing.T) {
	const limit = 2000
	r := rand.New(rand.NewPCG(1, 2))
	for round := range 200 {
		var wire []byte
		rows := make([][][]byte, 1+r.IntN(60))
		for n := range rows {
			rows[n] = make([][]byte, 1+r.IntN(8))
			for i := range rows[n] {
				if most := []int{0, 10, 10, 1500, 5000}[r.IntN(5)]; most > 0 {
					rows[n][i] = bytes.Repeat([]byte{'D'}, r.IntN(most))
				}
			}
			wire, _ = (&pgproto3.DataRow{Values: rows[n]}).Encode(wire)
		}
		wire, _ = (&pgproto3.ReadyForQuery{TxStatus: 'I'}).Encode(wire)
		server := io.Reader(bytes.NewReader(wire))
		if round%2 == 0 {
			server = iotest.OneByteReader(server)
		}
		client := pgproto3.NewFrontend(Trim(server, limit), nil)
		client.SetMaxBodyLen(limit)

		for _, want := range rows {
			message, err := client.Receive()
			if err != nil {
				t.Fatalf("round %d: %v", round, err)
			}
			values, size, leftOut := message.(*pgproto3.DataRow).Values, 2, 0
			for i, got := range Pack(nil, values).Unpack(nil) {
				switch size += 4 + len(want[i]); {
				case got.Kind == TooLarge && int(got.Size) == len(want[i]) && got.Size >= 10:
					leftOut += len(want[i])
				case got.Kind == Null && want[i] == nil:
				case got.Kind == Text && want[i] != nil && bytes.Equal(got.Text, want[i]):
				default:
					t.Fatalf("round %d: a value of %d bytes became %c with %d", round, len(want[i]), got.Kind, int(got.Size)+len(got.Text))
				}
			}
			if size > limit != (leftOut > 0) || leftOut != TrimmedBytes(values) {
				t.Fatalf("round %d: a row of %d bytes lost %d, and %d were counted", round, size, leftOut, TrimmedBytes(values))
			}
		}
		if message, err := client.Receive(); err != nil || message.(*pgproto3.ReadyForQuery).TxStatus != 'I' {
			t.Fatalf("round %d: after the rows: %v", round, err)
		}
		if passed, err := io.ReadAll(Trim(bytes.NewReader(wire[:r.IntN(len(wire))]), limit)); len(passed) >= len(wire) {
			t.Fatalf("round %d: input that was cut off gave %d bytes, %v", round, len(passed), err)
		}
	}
}

func TestTrimDoesNotHoldWhatItLeavesOut(t *testing.T) {
	const size = 32 << 20
	wire, _ := (&pgproto3.DataRow{Values: [][]byte{bytes.Repeat([]byte{'x'}, size), []byte("key")}}).Encode(nil)
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	passed, err := io.ReadAll(Trim(bytes.NewReader(wire), 1<<20))
	runtime.ReadMemStats(&after)
	if taken := after.TotalAlloc - before.TotalAlloc; err != nil || !bytes.HasSuffix(passed, []byte("key")) || taken > 1<<20 {
		t.Errorf("passed on %d bytes and allocated %d: %v", len(passed), taken, err)
	}
}
