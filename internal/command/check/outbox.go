package check

import (
	"context"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/pgsource/pgsource/internal/engine/tables"
	"github.com/pgsource/pgsource/internal/kafka"
	"github.com/pgsource/pgsource/internal/record"
	"github.com/pgsource/pgsource/offsets"
)

// checkOutbox checks what only an outbox has, and says when it is backfilled.
func (c *checker) checkOutbox(plan *tables.Plan, stored offsets.Table) (backfill string) {
	name, h := plan.Def.Name, stored.History.Outbox
	c.failTable(name, plan.OutboxProblem(c.connector, stored))
	switch {
	case c.stored != nil && c.stored.Position != nil && plan.Late(stored), h != nil && h.Late:
		return "chunked"
	case !c.connector.Backfills(name):
		return "never"
	case h != nil && len(c.stored.Token.Of(name)) == 0 && !stored.Copied:
		c.warnTable(name, "remove backfill from the outbox block. To send old rows, insert them again",
			"the old rows of %s will not be sent: an outbox is backfilled only when it is first delivered", name)
		return "never"
	}
	return "chunked"
}

// checkNamedTopics checks the topics that the rows of outboxes have named so far. It
// returns the planned tables without those outboxes, which have no one topic.
func (c *checker) checkNamedTopics(ctx context.Context) (rest []plannedTable) {
	var names []string
	rest = slices.DeleteFunc(slices.Clone(c.planned), func(t plannedTable) bool {
		if h := t.stored.History.Outbox; h != nil && t.stored.Topic == t.topic {
			names = append(names, h.Topics...)
		}
		return record.IsTemplate(t.topic)
	})
	if names == nil {
		return rest
	}
	allowed, err := kafka.AskPermissions(ctx, c.client, names)
	if c.passes(err) {
		for _, denial := range allowed.Denials(kmsg.ACLOperationWrite, kmsg.ACLOperationDescribeConfigs) {
			c.fail(denial)
		}
	}
	return rest
}
