package kafka

import (
	"context"
	"errors"
	"math"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/pgsource/pgsource/internal/fault"
)

// operationNames spells operations as kafka-acls.sh does.
var operationNames = map[kmsg.ACLOperation]string{
	kmsg.ACLOperationRead:            "Read",
	kmsg.ACLOperationWrite:           "Write",
	kmsg.ACLOperationDescribeConfigs: "DescribeConfigs",
}

// Denials returns a halt for each topic on which the ACLs deny one of the
// operations. The topics need not exist.
func Denials(ctx context.Context, cl *kgo.Client, topics []string, operations ...kmsg.ACLOperation) ([]*fault.Halt, error) {
	if len(topics) == 0 {
		return nil, nil
	}
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	if err := reach(ctx, cl); err != nil {
		return nil, err
	}
	req := kmsg.NewPtrMetadataRequest()
	req.IncludeTopicAuthorizedOperations = true
	for _, name := range topics {
		req.Topics = append(req.Topics, kmsg.MetadataRequestTopic{Topic: &name})
	}
	resp, err := req.RequestWith(ctx, cl)
	if err != nil {
		return nil, failed(err, "ask for our permissions")
	}
	var denials []*fault.Halt
	for _, t := range resp.Topics {
		var denied []string
		for _, operation := range operations {
			// The sign bit says that the broker does not tell.
			if t.ErrorCode == kerr.TopicAuthorizationFailed.Code || t.AuthorizedOperations >= 0 && t.AuthorizedOperations&(1<<operation) == 0 {
				denied = append(denied, operationNames[operation])
			}
		}
		if len(denied) > 0 && t.Topic != nil {
			list := strings.Join(denied, ", ")
			denials = append(denials, fault.New(fault.AccessDenied, "Kafka's ACLs deny %s on topic %s", list, *t.Topic).Fix("allow %s on it", list))
		}
	}
	slices.SortFunc(denials, func(a, b *fault.Halt) int { return strings.Compare(a.Detail, b.Detail) })
	return denials, nil
}

// CanTransact reports what would keep a producer from using the transactional
// id, and fences nobody. It asks to abort the transaction of a producer that does
// not exist: only a coordinator that works and admits us says so.
func CanTransact(ctx context.Context, cl *kgo.Client, txnID string) error {
	req := kmsg.NewPtrEndTxnRequest()
	req.TransactionalID, req.ProducerID = txnID, math.MaxInt64
	return failed(AwaitCoordinator(ctx, cl, transactionLog, func(ctx context.Context) error {
		resp, err := req.RequestWith(ctx, cl)
		if err == nil {
			err = kerr.ErrorForCode(resp.ErrorCode)
		}
		// The second is its answer while the running connector commits.
		if errors.Is(err, kerr.InvalidProducerIDMapping) || errors.Is(err, kerr.ConcurrentTransactions) {
			return nil
		}
		return err
	}), "use transactional id %s", txnID)
}
