package sequencer

import (
	"encoding/json"
	"fmt"
	"math"
	"strings"
	"testing"

	"github.com/pgsource/pgsource/config"
	"github.com/pgsource/pgsource/internal/engine/output"
	"github.com/pgsource/pgsource/internal/engine/position"
	"github.com/pgsource/pgsource/wal"
)

func logical(lsn wal.LSN, transactional bool, prefix, content string) wal.Message {
	return wal.Message{Logical: &wal.LogicalMessage{Transactional: transactional, LSN: lsn, Prefix: prefix, Content: []byte(content)}}
}

// replayer feeds one stream to one epoch after another, and keeps what they have committed.
type replayer struct {
	*rig
	stream []wal.Message
	got    []string
}

// newReplayer has two transactions, with a message that is not transactional between them.
func newReplayer(t *testing.T) *replayer {
	r := newRig(t)
	r.options.Config.Records.Debezium = true
	p := &replayer{rig: r.copied()}
	p.stream = r.transaction(insert(tableA, 0), logical(1, true, "p", "a"), logical(2, true, "other", "-"), logical(3, true, "p", "b"),
		insert(tableA, 1), insert(tableA, 2), logical(4, true, "p", "c"))
	p.stream = append(p.stream[:2:2], p.stream[3:]...) // so that it starts with a message
	r.lsn += 10
	p.stream = append(p.stream, logical(r.lsn, false, "p", "d"))
	p.stream = append(p.stream, r.transaction(insert(tableA, 3))...)
	return p
}

// epoch commits each record by itself, and ends after that many batches with data.
func (p *replayer) epoch(messages, transactions bool, batches int) {
	c := *p.options.Config
	if c.Messages, c.Records.Transactions = nil, transactions; messages {
		c.Messages = &config.Messages{Prefixes: []string{"p"}, Topic: "c.message"}
	}
	p.options.Config, p.options.Limits.Batch = &c, 1
	var input []wal.Message
	for _, m := range p.stream {
		if messages || m.Logical == nil {
			input = append(input, m)
		}
	}
	p.open()
	*p.Sequencer.stream = *position.New(p.Sequencer.stream.At(), math.MaxUint64, "p") // no commit is replayed
	for batches > 0 && (input != nil || p.Ready()) {
		p.answerAll()
		if input = p.Feed(input); p.Err() != nil {
			p.t.Fatal(p.Err())
		}
		if p.Ready() {
			batch, before := p.Take(), len(p.got)
			if p.keep(batch); len(p.got) > before {
				batches--
			}
			p.Acked(batch, 1)
		}
	}
}

func (p *replayer) keep(batch output.Batch) {
	for _, r := range batch.Records {
		if p.ledger.Add(r); r.Topic == "offsets" {
			continue
		}
		var v struct {
			Status  string
			After   *struct{ ID int }
			Message struct{ Content []byte }
			Counts  []struct {
				Table  string `json:"data_collection"`
				Events int    `json:"event_count"`
			} `json:"data_collections"`
			Transaction *struct {
				Total   int `json:"total_order"`
				InTable int `json:"data_collection_order"`
			}
		}
		if err := json.Unmarshal(r.Value, &v); err != nil {
			p.t.Fatal(err)
		}
		text := v.Status + string(v.Message.Content)
		if v.After != nil {
			text = fmt.Sprint(v.After.ID)
		}
		if v.Transaction != nil {
			text += fmt.Sprintf("@%d.%d", v.Transaction.Total, v.Transaction.InTable)
		}
		if v.Counts != nil {
			text += fmt.Sprint(v.Counts)
		}
		p.got = append(p.got, text)
	}
}

const allBatches = 100

func TestMessagesAndCountsAreExactWhereverTheStreamResumes(t *testing.T) {
	const want = "a@1.1 BEGIN b@2.2 1@3.1 2@4.2 c@5.3 END[{messages 3} {public.a 2}] d 3@1.1 BEGIN END[{public.a 1}]"
	for batches := 1; batches <= 10; batches++ {
		p := newReplayer(t)
		for range 10 {
			p.epoch(true, true, batches)
		}
		equal(t, fmt.Sprint("with a restart after every ", batches), strings.Join(p.got, " "), want)
	}
}

func TestSettingsChangeInsideASplitTransaction(t *testing.T) {
	type epoch struct {
		messages, transactions bool
		batches                int
	}
	for want, epochs := range map[string][]epoch{
		"1 2 c d 3":     {{false, false, 1}, {true, false, allBatches}},
		"a b 1 2 3":     {{true, false, 3}, {false, false, allBatches}},
		"a b 1 2 c d 3": {{true, false, 1}, {false, false, 0}, {true, false, 1}, {false, false, 1}, {true, false, allBatches}},

		// A transaction is counted from its start, or not at all.
		"1 2@0.0 3@1.1 BEGIN END[{public.a 1}]":                                                {{false, false, 1}, {false, true, allBatches}},
		"a@1.1 BEGIN b 1@0.0 2@0.0 c@0.0 d 3@1.1 BEGIN END[{public.a 1}]":                      {{true, true, 1}, {true, false, 1}, {true, true, allBatches}},
		"a@1.1 BEGIN 1@2.1 2@3.2 END[{messages 1} {public.a 2}] 3@1.1 BEGIN END[{public.a 1}]": {{true, true, 1}, {false, true, allBatches}},
	} {
		p := newReplayer(t)
		for _, e := range epochs {
			p.epoch(e.messages, e.transactions, e.batches)
		}
		equal(t, fmt.Sprint(epochs), strings.Join(p.got, " "), want)
	}
}

// The server does not send a transaction that has nothing but messages, unless those are asked for.
func TestTransactionEndsEvenIfItDoesNotComeAgain(t *testing.T) {
	p := newReplayer(t)
	p.stream = append(p.stream[:5:5], wal.Message{Kind: wal.Commit, LSN: p.lsn})
	p.epoch(true, true, 1)
	p.stream = []wal.Message{{Kind: wal.Keepalive, LSN: p.lsn}}
	p.epoch(false, true, allBatches)
	equal(t, "records", strings.Join(p.got, " "), "a@1.1 BEGIN END[{messages 1}]")
}
