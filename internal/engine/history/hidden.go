package history

import (
	"bytes"
	"encoding/json"
	"errors"
	"slices"
)

// Hidden is a column of a table or partition that was omitted or masked under a name.
// One with no name stands for every column that a list of columns does not name.
//
// One with Rows is no column, but a relation whose rows are kept out.
type Hidden struct {
	OID uint32 `json:"oid,omitempty"`
	// Number is 0 if it is not known, or if the column has been dropped.
	Number int16  `json:"number,omitempty"`
	Name   string `json:"name"`
	Masked bool   `json:"masked,omitempty"`

	Rows Rows `json:"rows,omitempty"`
	// Table is the name under which the file kept the rows out.
	Table string `json:"table,omitempty"`
}

// Rows says why a relation's rows are kept out.
type Rows string

// The reasons.
const (
	// Filtered is by a `where`, and Excluded by exclude_tables.
	Filtered Rows = "filtered"
	Excluded Rows = "excluded"
	// Detached is a former partition of a delivered table.
	Detached Rows = "detached"
)

// HiddenList is stored in a form that names each column once, since thousands of
// partitions may hide the same ones.
type HiddenList []Hidden

// maxHidden bounds the memory that one stored list can ask for.
const maxHidden = 1 << 22

type storedHidden struct {
	// Columns have no OID.
	Columns []Hidden      `json:"columns"`
	Groups  []hiddenGroup `json:"groups"`
}

// hiddenGroup is a run of relations that hide the same columns.
type hiddenGroup struct {
	OIDs []uint32 `json:"oids"`
	// Columns are indexes into storedHidden.Columns.
	Columns []int `json:"columns"`
}

// MarshalJSON writes the grouped form, which keeps the list's order.
func (l HiddenList) MarshalJSON() ([]byte, error) {
	var stored storedHidden
	indexes := map[Hidden]int{}
	for len(l) > 0 {
		oid := l[0].OID
		var columns []int
		for ; len(l) > 0 && l[0].OID == oid; l = l[1:] {
			column := l[0]
			column.OID = 0
			if _, known := indexes[column]; !known {
				indexes[column] = len(stored.Columns)
				stored.Columns = append(stored.Columns, column)
			}
			columns = append(columns, indexes[column])
		}
		last := len(stored.Groups) - 1
		if last >= 0 && slices.Equal(stored.Groups[last].Columns, columns) {
			stored.Groups[last].OIDs = append(stored.Groups[last].OIDs, oid)
		} else {
			stored.Groups = append(stored.Groups, hiddenGroup{OIDs: []uint32{oid}, Columns: columns})
		}
	}
	return json.Marshal(stored)
}

// UnmarshalJSON reads the grouped form, or the plain list that earlier releases stored.
func (l *HiddenList) UnmarshalJSON(data []byte) error {
	if bytes.HasPrefix(data, []byte("[")) {
		return json.Unmarshal(data, (*[]Hidden)(l))
	}
	var stored storedHidden
	if err := json.Unmarshal(data, &stored); err != nil {
		return err
	}
	var list HiddenList
	for _, group := range stored.Groups {
		if len(list)+len(group.OIDs)*len(group.Columns) > maxHidden {
			return errors.New("too many hidden columns")
		}
		for _, oid := range group.OIDs {
			for _, index := range group.Columns {
				if index < 0 || index >= len(stored.Columns) {
					return errors.New("a group names a hidden column that is not listed")
				}
				column := stored.Columns[index]
				column.OID = oid
				list = append(list, column)
			}
		}
	}
	*l = list
	return nil
}
