package sequencer

import (
	"errors"
	"slices"
	"time"

	"github.com/pgsource/pgsource/config"
	"github.com/pgsource/pgsource/internal/engine/tables"
	"github.com/pgsource/pgsource/internal/fault"
	"github.com/pgsource/pgsource/internal/kafka"
	"github.com/pgsource/pgsource/internal/postgres/row"
	"github.com/pgsource/pgsource/internal/record"
	"github.com/pgsource/pgsource/wal"
)

// messages turns logical messages into records. They do not count among a transaction's
// changes, so a stored position means the same with and without them.
type messages struct {
	*shared
	topics   *topics
	encoders *encoders

	encoder       *record.MessageEncoder
	leftOutLogged time.Time
}

// take emits a message, unless it is delivered already or its prefix is not listed. It
// reports whether the stream has come to a new place between transactions.
func (ms *messages) take(m *wal.Message) (between bool, err error) {
	message := m.Logical
	switch {
	case message.Transactional != ms.pos.open:
		return false, errProtocol("a logical message on the wrong side of a commit")
	case ms.config.Messages == nil || !slices.Contains(ms.config.Messages.Prefixes, message.Prefix) || ms.pos.delivered(message):
		return false, nil
	}
	ev := record.Event{Op: record.Message, CommitLSN: uint64(message.LSN), LSN: uint64(message.LSN), Time: ms.now}
	if message.Transactional {
		ev.CommitLSN, ev.Seq, ev.XID, ev.Time = uint64(ms.pos.commit.LSN), ms.pos.changes, ms.pos.xid, ms.pos.commit.Time
	}
	if err := ms.leaveOut(message, &ev, ms.emit(m, &ev)); err != nil {
		return false, err
	}
	if !message.Transactional {
		return true, ms.pos.pass(message.LSN)
	}
	ms.pos.advanceTo(message)
	return false, nil
}

func (ms *messages) emit(m *wal.Message, ev *record.Event) (err error) {
	message := m.Logical
	topic, err := ms.topics.get(ms.config.Messages.Topic, func() kafka.TopicSpec { return tables.MessagesTopic(ms.config) }, false)
	if topic.Refusal != nil {
		return topic.Refusal
	}
	if err == nil && ms.encoder == nil {
		ms.encoder, err = compileWith(ms.encoders, ms.encoders.format.CompileMessages)
	}
	if err != nil {
		return err
	}
	const skipIt = "take its prefix out of the messages block until pgsource has passed it"
	if m.Oversized {
		halt := fault.New(fault.RecordTooLarge, "a logical message with prefix %q at %s has %d bytes, above pgsource's limit of %d",
			message.Prefix, message.LSN, message.Size, row.MaxBytes)
		return &record.ValueError{Halt: halt.Fix(skipIt), Column: "content", Size: message.Size}
	}
	before := ms.out.extent()
	ev.Now, ev.Partition = ms.now, kafka.Partition(ms.encoder.Key(message.Prefix), topic.Partitions)
	ms.number(config.TableName{}, ev)
	if err := ms.encoder.Append(&ms.out.Buffer, ev, message.Prefix, message.Content); err != nil {
		return err
	}
	if size, fits := ms.out.weigh(before, topic.MaxBytes); !fits {
		halt := fault.New(fault.RecordTooLarge, "the record of a logical message with prefix %q at %s has %d bytes, but topic %q takes %d",
			message.Prefix, message.LSN, size, topic.Name, topic.MaxBytes).WithRecord(topic.Name, size)
		return &record.ValueError{Halt: halt.Fix("raise the topic's max.message.bytes, or %s", skipIt), Column: "content", Size: size}
	}
	ms.noteEvent(config.TableName{}, ev)
	return nil
}

// leaveOut is tableSet.leaveOutRow for a message.
func (ms *messages) leaveOut(message *wal.LogicalMessage, ev *record.Event, failure error) error {
	cause, ok := errors.AsType[*record.ValueError](failure)
	switch {
	case !ok:
		return failure
	case !ms.config.Isolate:
		return tables.SuggestIsolate(cause.Halt)
	}
	notices := tables.ErrorsTopic(ms.config).Name
	ms.out.put(ms.encoder.Notice(notices, ev, message.Prefix, cause, ms.now))
	ms.pos.at.MessagesLeftOut++
	if ms.now.Sub(ms.leftOutLogged) >= leftOutLogEvery {
		ms.leftOutLogged = ms.now
		ms.log.Error("left out a logical message that cannot be delivered", "reason", cause.Reason, "detail", cause.Detail, "notices", notices)
	}
	return nil
}
