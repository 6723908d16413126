package sequencer

import (
	"github.com/pgsource/pgsource/internal/kafka"
	"github.com/pgsource/pgsource/internal/postgres/catalog"
	"github.com/pgsource/pgsource/snapshot"
)

// Poll is the catalog and the topics at one time. It takes effect when the stream
// reaches it, so that DDL falls into place among the changes.
type Poll struct {
	*catalog.Catalog
	// Serial is higher in a later poll, and is not 0.
	Serial uint64
	// Horizon is the catalog's snapshot.
	Horizon snapshot.Snapshot
	// Topics has those of the tables' topics that were provided earlier. One that has
	// been deleted is the zero value.
	Topics map[string]kafka.Topic
	// Writers is catalog.Writers, read after the catalog, on a server that MissesJoins.
	Writers map[uint32][]string

	// byOID finds a table by its own OID or a partition's.
	byOID map[uint32]*catalog.Table
	// leavesStream says that partitions stream under their own OIDs.
	leavesStream bool
	// unpublished says that a table has yet to join the publication.
	unpublished bool
}

func (p *Poll) index() {
	p.byOID = make(map[uint32]*catalog.Table, len(p.Tables))
	for _, def := range p.Tables {
		p.byOID[def.OID] = def
		for _, leaf := range def.Leaves {
			p.byOID[leaf.OID] = def
		}
		p.leavesStream = p.leavesStream || def.Partitioned && p.Publication != nil && !p.Publication.ViaRoot
		p.unpublished = p.unpublished || def.Membership == "" && def.Problem == nil
	}
}

// polls holds the polls that the stream has yet to reach.
type polls struct {
	*shared
	// arrived takes a poll that was asked for.
	arrived func(*Poll)

	latest *Poll
	// queue has the oldest poll that is not yet applied, and the latest.
	queue   []*Poll
	applied uint64
	// urgent says that the latest poll may have tables which cannot wait for the stream,
	// and started that those of the first one have been seen to.
	urgent, started bool
	// waiting says that neither can go on before the next answer.
	waiting bool
	asking  bool
	// stored says that this epoch has stored a position.
	stored bool
}

// add reports false for a poll that is older than the latest.
func (p *polls) add(poll *Poll) bool {
	if p.latest != nil && poll.Serial <= p.latest.Serial {
		return false
	}
	poll.index()
	p.latest, p.queue = poll, append(p.queue[:min(len(p.queue), 1)], poll)
	p.urgent, p.waiting = true, false
	return true
}

// due returns the next poll if the stream has reached it, and else nil.
func (p *polls) due() *Poll {
	if len(p.queue) == 0 || !p.pos.reached(p.queue[0].At) {
		return nil
	}
	return p.queue[0]
}

func (p *polls) pop() {
	p.applied, p.queue[0], p.queue = p.queue[0].Serial, nil, p.queue[1:]
}

// catchUp makes sure that the latest poll has seen the open transaction.
func (p *polls) catchUp() error {
	if p.latest.Horizon.SeesCommit(p.pos.xid, p.pos.commit.LSN) {
		return nil
	}
	return p.refresh(p.pos.xid)
}

// refresh asks for a poll, unless one is on its way, and returns errLater.
func (p *polls) refresh(xid uint32) error {
	if !p.asking {
		p.asking = true
		p.request(xid, func(*Poll) { p.asking = false })
	}
	return errLater
}

func (p *polls) request(xid uint32, after func(*Poll)) {
	q := &PollCatalog{XID: xid}
	q.then = onSuccess(func() {
		p.arrived(q.Poll)
		after(q.Poll)
	})
	p.ask(q)
}
