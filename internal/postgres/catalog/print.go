package catalog

import (
	"context"
	"regexp"
	"strconv"
	"strings"

	"github.com/jackc/pgx/v5"
)

// Printing a row filter takes a lock on its table, and a poll must not wait for one. So a
// connection keeps what it has printed, and leaves the filter of a locked table for later.

// printedKey holds the printed filters among a connection's data.
const printedKey = "pgsource.filters"

// unreadShape is the shape of no table.
const unreadShape = "unread"

// filterVersion changes when a filter's text does.
type filterVersion struct {
	member uint32
	shape  string
}

// printFilters sets the filter of each table that has one, if it can without waiting.
func (d *describer) printFilters(ctx context.Context) error {
	kept, _ := d.conn.PgConn().CustomData()[printedKey].(map[filterVersion]string)
	printed := map[filterVersion]string{}
	d.conn.PgConn().CustomData()[printedKey] = printed
	var unprinted []uint32
	for _, oid := range d.tables {
		r := d.byOID[oid]
		version := filterVersion{r.member, r.shape}
		if text, known := kept[version]; known {
			r.filter, printed[version] = text, text
		} else if r.hasFilter {
			unprinted = append(unprinted, oid)
		}
	}
	if len(unprinted) == 0 {
		return nil
	}
	locked, err := Blockers(ctx, d.conn, unprinted, BlocksReading)
	if err != nil {
		return err
	}
	var members []uint32
	for _, oid := range unprinted {
		if locked[oid] == nil {
			members = append(members, d.byOID[oid].member)
		}
	}
	// The text has the columns' present names, which need not be those of the snapshot.
	// Reads then fail for the shape, and the next poll prints the filter again.
	rows, _ := d.conn.Query(ctx, `SELECT prrelid, coalesce(pg_get_expr(prqual, prrelid), '')
		FROM pg_publication_rel WHERE oid = ANY ($1)`, members)
	var (
		oid  uint32
		text string
	)
	_, err = pgx.ForEachRow(rows, []any{&oid, &text}, func() error {
		r := d.byOID[oid]
		r.filter, printed[filterVersion{r.member, r.shape}] = text, text
		return nil
	})
	return err
}

var (
	treeColumn   = regexp.MustCompile(`:varattno (\d+)`)
	treeConstant = regexp.MustCompile(`:constvalue \d+ \[([-\d ]*)\]`)
)

// columnsOf returns the numbers of the columns that an expression uses, given its pg_node_tree.
func columnsOf(tree string) (numbers []int16) {
	for _, match := range treeColumn.FindAllStringSubmatch(tree, -1) {
		number, _ := strconv.ParseInt(match[1], 10, 16) // the server prints an int2
		numbers = append(numbers, int16(number))
	}
	return numbers
}

// markOf returns the mark of a filter, given its pg_node_tree, or "" if the filter did not
// come from `where`. The mark is the first constant, whose bytes follow four of length.
func markOf(tree string) string {
	match := treeConstant.FindStringSubmatch(tree)
	if match == nil {
		return ""
	}
	var value []byte
	for field := range strings.FieldsSeq(match[1]) {
		b, _ := strconv.Atoi(field) // the server prints a char
		value = append(value, byte(b))
	}
	literal := "'" + string(value[min(4, len(value)):]) + "'"
	if !strings.HasPrefix(literal, markPrefix) {
		return ""
	}
	return literal
}
