package tables

import (
	"maps"
	"slices"

	"github.com/pgsource/pgsource/config"
	"github.com/pgsource/pgsource/internal/engine/history"
	"github.com/pgsource/pgsource/internal/fault"
	"github.com/pgsource/pgsource/internal/postgres/catalog"
	"github.com/pgsource/pgsource/offsets"
)

// Past is what a connector knows of tables from before a read of the catalog. With it, a
// wildcard takes in a table only if that reveals nothing which the file meant to hide.
// It is applied before the publication is altered, so a table that waits keeps its filter.
type Past struct {
	file *config.Connector
	// blank is set until a connector that has delivered nothing has read the catalog.
	blank bool
	// sent has the table that was last delivered under each name, and sentOIDs all that were.
	sent     map[config.TableName]sentTable
	sentOIDs map[uint32]bool
	// partitions are those that delivered tables have, or had.
	partitions map[uint32]bool
	// withheld has the relations whose rows a `where` or exclude_tables keeps out.
	withheld map[uint32]catalog.Unsent
	// lifted has, by table, the columns that the file has ceased to hide. revealed has the tables
	// whose backfill an operator has asked for, and waiting those that were found to need that.
	lifted            map[config.TableName]liftedColumns
	revealed, waiting map[config.TableName]bool
	// hid has the columns that have been hidden, whatever they are called now.
	hid map[attributeID]bool
	// events has the names under which the tables with event topics are delivered.
	events map[uint32]config.TableName
	// unlabelled has those that were, and whose names the file has ceased to give events.
	unlabelled map[uint32]config.TableName
	// keyInUse says that records have been hashed with the file's mask_key.
	keyInUse bool
}

type attributeID struct {
	oid    uint32
	number int16
}

type sentTable struct {
	oid uint32
	// block says that it had a block of its own.
	block bool
	// columns has each one's columnHash.
	columns []uint32
}

// NewPast returns the past of a connector that has stored these tables.
func NewPast(c *config.Connector, stored map[config.TableName]offsets.Table) *Past {
	p := &Past{
		file: c, blank: true,
		sent: map[config.TableName]sentTable{}, sentOIDs: map[uint32]bool{},
		partitions: map[uint32]bool{}, withheld: map[uint32]catalog.Unsent{},
		lifted:   map[config.TableName]liftedColumns{},
		revealed: map[config.TableName]bool{}, waiting: map[config.TableName]bool{},
		hid: map[attributeID]bool{}, events: map[uint32]config.TableName{}, unlabelled: map[uint32]config.TableName{},
	}
	for name, t := range stored {
		for _, h := range t.History.Hidden {
			switch h.Rows {
			case history.Detached:
				p.partitions[h.OID] = true
			case history.Excluded, history.Filtered:
				// A table that had a `where` when it was excluded is stored both ways.
				if p.withheld[h.OID].Why != string(history.Excluded) {
					p.withheld[h.OID] = catalog.Unsent{OID: h.OID, Why: string(h.Rows), Table: h.Table}
				}
			default:
				p.hid[attributeID{h.OID, h.Number}] = true
			}
		}
		if lifted := newLiftedColumns(Select(c, name), t); lifted.columns != nil {
			p.lifted[name] = lifted
		}
		if t.Topic == "" {
			continue
		}
		p.blank = false
		p.sent[name] = sentTable{t.Catalog.OID, t.History.Block, t.Catalog.Columns}
		p.sentOIDs[t.Catalog.OID] = true
		if !t.Idle() && c.Selects(name) && !RouteOf(c, name).Mirrors(t.Key) {
			p.events[t.Catalog.OID] = name
		} else if !t.Idle() && t.History.Route.Events {
			p.unlabelled[t.Catalog.OID] = name
		}
		for leaf := range t.Catalog.Files {
			if leaf != t.Catalog.OID {
				p.partitions[leaf] = true
			}
		}
		// Earlier releases did not store that a table has a `where`.
		if _, known := p.withheld[t.Catalog.OID]; !known && !t.Idle() && c.Table(name).Where != "" {
			p.withheld[t.Catalog.OID] = unsent(t.Catalog.OID, history.Filtered, name)
		}
		p.keyInUse = p.keyInUse || Select(c, name).hashes() && SameSettings(c, t)
	}
	return p
}

func unsent(oid uint32, why history.Rows, table config.TableName) catalog.Unsent {
	return catalog.Unsent{OID: oid, Why: string(why), Table: table.String()}
}

// Apply takes out of a catalog the tables that wildcards pass over, gives a Problem to those
// that must wait for the file to decide, and learns from the rest.
func (p *Past) Apply(found *catalog.Catalog) {
	p.forgetDropped(found)
	p.PassOver(found)
	for _, def := range found.Tables {
		p.keepHidden(def)
	}
	suspects := newSuspects(p, found)
	for _, def := range found.Tables {
		if def.OID == 0 {
			continue
		}
		def.Withhold(p.rowsProblem(def, found))
		def.Withhold(suspects.problem(def))
		def.Withhold(p.keyProblem(def))
		if def.Problem == nil {
			p.learn(def)
		}
	}
	for oid, name := range found.Excluded {
		p.withheld[oid] = unsent(oid, history.Excluded, name)
	}
	p.blank = false
	p.entrust(found)
}

func (p *Past) forgetDropped(found *catalog.Catalog) {
	dropped := func(oid uint32) bool {
		_, exists := found.Names[oid]
		return !exists
	}
	maps.DeleteFunc(p.sentOIDs, func(oid uint32, _ bool) bool { return dropped(oid) })
	maps.DeleteFunc(p.partitions, func(oid uint32, _ bool) bool { return dropped(oid) })
	maps.DeleteFunc(p.hid, func(a attributeID, _ bool) bool { return dropped(a.oid) })
	maps.DeleteFunc(p.withheld, func(oid uint32, _ catalog.Unsent) bool { return dropped(oid) })
}

// PassOver takes out the tables that no wildcard selects: the detached partitions of
// delivered tables, and those of extensions. One that has been delivered goes on.
func (p *Past) PassOver(found *catalog.Catalog) {
	found.Tables = slices.DeleteFunc(found.Tables, func(def *catalog.Table) bool {
		if !def.OfExtension && !p.detached(def) {
			return false
		}
		_, sent := p.sent[def.Name]
		if sent || p.sentOIDs[def.OID] || def.Listed || named(p.file, def.Name) {
			return false
		}
		found.PassedOver = append(found.PassedOver, def)
		return true
	})
	found.Unpublished = slices.DeleteFunc(found.Unpublished, func(oid uint32) bool { return p.partitions[oid] })
}

func (p *Past) detached(def *catalog.Table) bool {
	wasPartition := func(leaf catalog.Leaf) bool { return p.partitions[leaf.OID] }
	return def.WasPartition && (p.partitions[def.OID] || slices.ContainsFunc(def.Leaves, wasPartition))
}

// named reports whether the file speaks of a table by its whole name.
func named(c *config.Connector, name config.TableName) bool {
	_, block := c.Overrides[name]
	return block || slices.Contains(c.Tables, config.Pattern{Name: name})
}

// relations returns the OIDs of a table and its partitions.
func relations(def *catalog.Table) []uint32 {
	oids := []uint32{def.OID}
	for _, leaf := range def.Leaves {
		if leaf.OID != def.OID {
			oids = append(oids, leaf.OID)
		}
	}
	return oids
}

// rowsProblem finds rows that were kept out under one name, and would be sent under another.
func (p *Past) rowsProblem(def *catalog.Table, found *catalog.Catalog) *fault.Halt {
	_, block := p.file.Overrides[def.Name]
	if len(p.withheld) == 0 || block && !p.sent[def.Name].block { // an older block knew nothing of these rows
		return nil
	}
	name := def.Name.String()
	for _, oid := range relations(def) {
		was, withheld := p.withheld[oid]
		switch {
		case !withheld || was.Table == name:
		case oid == def.OID && (named(p.file, def.Name) || p.sent[def.Name].oid == oid):
		case was.Why == string(history.Filtered):
			if p.file.Table(def.Name).Where == "" {
				return unfiltered(def.Name, was.Table, block)
			}
		case block:
		case was.Table != found.Names[oid].String(): // under its old name, exclude_tables still speaks for it
			return fault.New(fault.TableUnsupported, "%s holds rows of %s, which is in exclude_tables", name, was.Table).
				Fix("add it to exclude_tables, and restart pgsource. To send its rows: %s", emptyBlock(def.Name))
		}
	}
	return nil
}

// unfiltered is the halt for a table that has come by another's filtered rows. A new block
// decides on the columns too, so the advice must not be about the rows alone.
func unfiltered(table config.TableName, origin string, hasBlock bool) *fault.Halt {
	otherwise := "To send all its rows and columns: " + emptyBlock(table)
	if hasBlock {
		otherwise = `To send all its rows, write where = "true"`
	}
	return fault.New(fault.TableUnsupported, "%s holds rows of %s, which has a `where`", table, origin).
		Fix("give it a table block with the `where` and any columns, masks and exclusions that %s has, "+
			"and restart pgsource. %s", origin, otherwise)
}

// MinMaskKey is the least length of a new mask_key, in bytes.
const MinMaskKey = 16

// ShortMaskKey reports whether the file has a mask_key that is easy to guess.
func ShortMaskKey(c *config.Connector) bool {
	key, _ := c.MaskKey.Reveal() // the encoder refuses to go without one
	return key != "" && len(key) < MinMaskKey
}

// keyProblem refuses a short mask_key, unless consumers have its hashes already.
func (p *Past) keyProblem(def *catalog.Table) *fault.Halt {
	if p.keyInUse || !ShortMaskKey(p.file) || !Select(p.file, def.Name).hashes() {
		return nil
	}
	return fault.New(fault.TableUnsupported, "mask_key has fewer than %d bytes, so the hashed values of %s could be guessed",
		MinMaskKey, def.Name).
		Fix("set mask_key to a long random text, such as one from `openssl rand -hex 32`, and restart pgsource")
}

// learn notes a table that may be delivered.
func (p *Past) learn(def *catalog.Table) {
	columns, selection := make([]uint32, len(def.Columns)), Select(p.file, def.Name)
	for i, c := range def.Columns {
		columns[i] = columnHash(c.Number, c.Name, c.Type.OID)
		if selection.Hides(c.Name) {
			p.hid[attributeID{def.OID, c.Number}] = true
		}
	}
	_, block := p.file.Overrides[def.Name]
	p.sent[def.Name] = sentTable{def.OID, block, columns}
	p.sentOIDs[def.OID] = true
	if p.file.Table(def.Name).MayHaveEvents() && !NewPlan(p.file, def, offsets.Table{}).Mirror() {
		p.events[def.OID] = def.Name
	}
	filtered := p.file.Table(def.Name).Where != "" || def.KeptFilter
	for _, oid := range relations(def) {
		if oid != def.OID {
			p.partitions[oid] = true
		}
		delete(p.withheld, oid)
		if filtered {
			p.withheld[oid] = unsent(oid, history.Filtered, def.Name)
			def.Unsent = append(def.Unsent, p.withheld[oid])
		}
	}
}

// entrust gives the oldest table what has to be stored or shown of the relations that are not
// tables of ours, since they have no record of their own.
func (p *Past) entrust(found *catalog.Catalog) {
	if len(found.Tables) == 0 || found.Tables[0].OID == 0 {
		return
	}
	keeper := found.Tables[0]
	for _, was := range p.withheld {
		if was.Why == string(history.Excluded) {
			keeper.Unsent = append(keeper.Unsent, was)
		}
	}
	current := map[uint32]bool{}
	for _, def := range found.Tables {
		for _, leaf := range def.Leaves {
			current[leaf.OID] = true
		}
	}
	for oid := range p.partitions {
		if !current[oid] {
			keeper.Unsent = append(keeper.Unsent, catalog.Unsent{OID: oid, Why: string(history.Detached)})
		}
	}
	if warning := found.UnpublishedWarning(p.file); warning != nil {
		keeper.Warnings = append(keeper.Warnings, warning)
	}
}
