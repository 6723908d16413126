package harness

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// Kafka's controller acknowledges a change to a topic before the broker has applied it,
// and a process that starts in between sees the topic as it was. So each function here
// returns only when the broker shows the change.

// CreateTopic creates a topic of one partition with a cleanup.policy.
func (e *Env) CreateTopic(topic, policy string) {
	e.T.Helper()
	client := e.Client()
	_, err := kadm.NewClient(client).CreateTopic(e.T.Context(), 1, -1, map[string]*string{"cleanup.policy": &policy}, topic)
	e.Must(err)
	e.awaitSetting(client, topic, "cleanup.policy", policy)
}

// AlterTopic gives a topic settings, each NAME=VALUE, one after the other.
func (e *Env) AlterTopic(topic string, settings ...string) {
	e.T.Helper()
	client := e.Client()
	for _, setting := range settings {
		name, value, _ := strings.Cut(setting, "=")
		altered, err := kadm.NewClient(client).AlterTopicConfigs(e.T.Context(), []kadm.AlterConfig{{Name: name, Value: &value}}, topic)
		e.Must(err)
		e.Must(altered[0].Err)
		e.awaitSetting(client, topic, name, value)
	}
}

// SetPartitions grows a topic to n partitions.
func (e *Env) SetPartitions(topic string, n int) {
	e.T.Helper()
	client := e.Client()
	grown, err := kadm.NewClient(client).UpdatePartitions(e.T.Context(), n, topic)
	e.Must(errors.Join(err, grown.Error()))
	e.awaitMetadata(client, topic, func(t kmsg.MetadataResponseTopic) bool { return len(t.Partitions) == n })
}

// DeleteTopics deletes topics. A running connector may have created them again by the time it returns.
func (e *Env) DeleteTopics(topics ...string) {
	e.T.Helper()
	client := e.Client()
	ids := make([][16]byte, len(topics))
	for i, topic := range topics {
		e.awaitMetadata(client, topic, func(t kmsg.MetadataResponseTopic) bool {
			ids[i] = t.TopicID
			return t.ErrorCode == 0
		})
	}
	deleted, err := kadm.NewClient(client).DeleteTopics(e.T.Context(), topics...)
	e.Must(errors.Join(err, deleted.Error()))
	for i, topic := range topics {
		e.awaitMetadata(client, topic, func(t kmsg.MetadataResponseTopic) bool { return t.TopicID != ids[i] })
	}
}

func (e *Env) awaitSetting(client *kgo.Client, topic, name, value string) {
	e.T.Helper()
	e.awaitBroker(topic, func(ctx context.Context) bool {
		described, err := kadm.NewClient(client).DescribeTopicConfigs(ctx, topic)
		return err == nil && slices.ContainsFunc(described[0].Configs, func(c kadm.Config) bool { return c.Key == name && c.MaybeValue() == value })
	})
}

// awaitMetadata sends the request itself, because kadm answers from a cache.
func (e *Env) awaitMetadata(client *kgo.Client, topic string, shown func(kmsg.MetadataResponseTopic) bool) {
	e.T.Helper()
	e.awaitBroker(topic, func(ctx context.Context) bool {
		request := kmsg.NewPtrMetadataRequest()
		request.Topics = []kmsg.MetadataRequestTopic{{Topic: &topic}}
		response, err := request.RequestWith(ctx, client)
		return err == nil && shown(response.Topics[0])
	})
}

// awaitBroker differs from Await in that it goes on when pgsource halts, which the change may well cause.
func (e *Env) awaitBroker(topic string, shown func(context.Context) bool) {
	e.T.Helper()
	ctx, cancel := e.context()
	defer cancel()
	for !shown(ctx) {
		if ctx.Err() != nil {
			e.T.Fatalf("after %v, the broker does not show topic %s as expected", Patience, topic)
		}
		time.Sleep(10 * time.Millisecond)
	}
}

// CreateUnconfiguredTopic creates a topic as a broker does for a consumer that asks for it.
func (e *Env) CreateUnconfiguredTopic(topic string) {
	e.T.Helper()
	client := e.Client()
	_, err := kadm.NewClient(client).CreateTopic(e.T.Context(), -1, -1, nil, topic)
	e.Must(err)
	e.awaitSetting(client, topic, "cleanup.policy", "delete")
}
