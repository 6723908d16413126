package importer

import "slices"

// By default pgsource sends whatever it takes to keep a topic equal to its table. Debezium
// sends only what PostgreSQL streams. This file writes the settings that do as Debezium
// does, so that no consumer notices the takeover.

// truncates writes what a TRUNCATE becomes.
func (t *translator) truncates(emitted bool, from *property) {
	if emitted {
		t.set(inRecords, "truncate", `"emit"`, from)
		return
	}
	t.set(inRecords, "truncate", `"skip"`, from)
}

// streamOnly turns off each default that sends a record or value that Debezium would not.
func (t *translator) streamOnly() {
	if !slices.ContainsFunc(t.streams, (*stream).rows) {
		return
	}
	t.asDebezium(inTable("*.*"), "keep_removed_rows", "true")
	t.check("As with Debezium, the rows that a TRUNCATE or a dropped partition removes stay in the topics. " +
		"To have them deleted, remove truncate and keep_removed_rows from the file.")

	t.asDebezium(inRecords, "toast", `"placeholder"`)
	t.check("As with Debezium, an update has a placeholder for a large value that it left unchanged. " +
		"To get the value, remove toast from the file.")

	t.asDebezium(inConnector, "on_schema_change", `"report"`)
	t.asDebezium(inAudit, "enabled", "false")
	t.check("As with Debezium, rows that a migration changes are not sent again, and no audit looks for wrong rows. " +
		"To have the topics repaired, remove on_schema_change and the audit block from the file.")
}

func (t *translator) asDebezium(in block, attribute, expression string) {
	t.file[in] = append(t.file[in], "# As Debezium does.")
	t.set(in, attribute, expression)
}
