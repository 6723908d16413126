package ownership

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/pgsource/pgsource/config"
	"github.com/pgsource/pgsource/internal/kafka"
)

// book is the claims in a topic, as far as it has been read.
type book struct {
	topic string
	tail  *kafka.Tail
	// claims has them by their topic, and then by their key.
	claims map[string]map[string]claim
}

// read takes in the claims that are new. A topic that does not exist has none.
func (b *book) read(ctx context.Context, client *kgo.Client) (err error) {
	if b.tail != nil && b.tail.Read(ctx, b.add) == nil {
		return nil
	}
	b.claims = map[string]map[string]claim{} // the topic may have been replaced
	b.tail, err = kafka.OpenTail(ctx, client, b.topic, func(r *kgo.Record) bool {
		return r.Partition == 0 && bytes.HasPrefix(r.Key, []byte(keyPrefix))
	})
	if err == nil {
		err = b.tail.Read(ctx, b.add)
	}
	if err != nil {
		b.tail = nil
	}
	if errors.Is(err, kafka.ErrNoTopic) {
		return nil
	}
	return err
}

// add takes a record that cannot be read for a tombstone.
func (b *book) add(r *kgo.Record) error {
	key := string(r.Key)
	topic, _, _ := strings.Cut(strings.TrimPrefix(key, keyPrefix), "/")
	c := claim{offset: r.Offset}
	if json.Unmarshal(r.Value, &c) != nil || c.key() != key {
		delete(b.claims[topic], key)
		return nil
	}
	if b.claims[topic] == nil {
		b.claims[topic] = map[string]claim{}
	}
	b.claims[topic][key] = c
	return nil
}

func (b *book) on(topic string) []claim { return slices.Collect(maps.Values(b.claims[topic])) }

// edits has what is to change in a book, by key: a claim to state, or nil to strike it.
type edits map[string]*claim

func (e edits) state(c claim) { e[c.key()] = &c }

// strike leaves a claim alone that is being stated anew.
func (e edits) strike(claims ...claim) {
	for _, c := range claims {
		if key := c.key(); e[key] == nil {
			e[key] = nil
		}
	}
}

func (b *book) write(ctx context.Context, cfg config.Kafka, e edits) error {
	var records []*kgo.Record
	for key, c := range e {
		r := &kgo.Record{Topic: b.topic, Key: []byte(key)}
		if c != nil {
			r.Value, _ = json.Marshal(c) // it has only text
		}
		records = append(records, r)
	}
	return kafka.Write(ctx, cfg, records...)
}
