package catalog

import "fmt"

// firstGoodMinor has, by major, the first release whose stream always notices that a
// table has joined a publication.
var firstGoodMinor = map[int]int{14: 18, 15: 13, 16: 9, 17: 5}

// MissesJoins returns the release to upgrade to, or "", for a server whose stream can
// leave a table's changes out. That happens if a transaction that wrote to the table
// was open when the table joined the publication, and it lasts until the stream restarts.
func (found *Catalog) MissesJoins() string {
	major, minor := found.Version/10000, found.Version%10000
	if minor >= firstGoodMinor[major] {
		return ""
	}
	return fmt.Sprint(major, ".", firstGoodMinor[major])
}
