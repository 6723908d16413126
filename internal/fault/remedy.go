package fault

import "strings"

// ForConnector returns a copy of h to show to an operator, in which the pgsource
// commands of the remedy can be run as they stand. It returns nil for nil.
//
// The code that raises a halt writes the short form of a command, which is also what is stored.
func ForConnector(h *Halt, connector string) *Halt {
	if h == nil {
		return nil
	}
	shown := *h
	shown.Remedy = strings.NewReplacer(
		"`pgsource recover`", "`pgsource recover --connector "+connector+" --yes`",
		"`pgsource recover --yes`", "`pgsource recover --connector "+connector+" --yes`",
		"`pgsource backfill --cancel`", "`pgsource backfill --connector "+connector+" --cancel`",
	).Replace(h.Remedy)
	if strings.Contains(h.Remedy, "`pgsource recover`") {
		shown.Remedy += " (without --yes it only shows what it would do)"
	}
	return &shown
}
