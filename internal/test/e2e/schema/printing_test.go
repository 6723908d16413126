package schema

import (
	"fmt"
	"testing"

	"github.com/pgsource/pgsource/internal/test/harness"
)

// rangesOfEnums has a table for each place in which a range can hide the enum @_e.
var rangesOfEnums = map[string]struct{ create, column, value string }{
	"range":      {``, `@_r`, `'[a,b]'`},
	"multirange": {``, `@_m`, `'{[a,b]}'`},
	"array":      {``, `@_r[]`, `ARRAY['[a,b]'::@_r]`},
	"of_domain":  {`CREATE DOMAIN @_d AS @_e; CREATE TYPE @_outer AS RANGE (subtype = @_d)`, `@_outer`, `'[a,b]'`},
	"of_ranges":  {`CREATE TYPE @_outer AS RANGE (subtype = @_m)`, `@_outer`, `@_outer('{[a,b]}', NULL)`},
	"field":      {`CREATE TYPE @_c AS (m @_m); CREATE DOMAIN @_d AS @_c[]`, `@_d`, `ARRAY[ROW('{[a,b]}')::@_c]`},
	"of_rows":    {`CREATE TYPE @_c AS (e @_e); CREATE TYPE @_outer AS RANGE (subtype = @_c)`, `@_outer`, `'["(b)",)'`},
}

func createRangesOfEnums(e *harness.Env) (tables []string) {
	for name, c := range rangesOfEnums {
		tables = append(tables, "in_"+name)
		e.Exec(harness.OnTable("in_"+name, fmt.Sprintf(`CREATE TYPE @_e AS ENUM ('a', 'b');
			CREATE TYPE @_r AS RANGE (subtype = @_e, multirange_type_name = @_m); %s;
			CREATE TABLE @ (id int PRIMARY KEY, v %s); INSERT INTO @ VALUES (1, %s)`,
			c.create, c.column, c.value)))
	}
	return tables
}

func TestRenamedLabelInARangeIsRepaired(t *testing.T) {
	t.Parallel()
	e := harness.New(t)
	e.Rebackfills = 3
	tables := createRangesOfEnums(e)
	e.Drain()

	e.Exec(harness.OnTables(`ALTER TYPE @_e RENAME VALUE 'b' TO 'c';`, tables...))
	e.Drain()
	e.Converged(tables[0], tables[1:]...)

	// No poll sees the label 'brief'.
	e.Exec(`ALTER TYPE in_multirange_e ADD VALUE 'brief'`)
	e.Exec(`INSERT INTO in_multirange VALUES (2, '{[a,a],[brief,)}')`)
	e.Exec(`ALTER TYPE in_multirange_e RENAME VALUE 'brief' TO 'final'`)
	e.Exec(`ALTER TYPE in_of_rows_c ADD ATTRIBUTE n int`)
	e.Drain()
	e.Converged("in_multirange", "in_of_rows")
}

// Releases stored less of a table's types in its fingerprint.
func TestUpgradeTakesNoTypeForDDL(t *testing.T) {
	t.Parallel()
	e := harness.New(t)
	tables := append(createRangesOfEnums(e), "others")
	e.Exec(`CREATE DOMAIN amount AS money; CREATE TABLE others (id int PRIMARY KEY, v amount[]);
		INSERT INTO others VALUES (1, '{12.34}')`)
	e.Use(harness.Releases[len(harness.Releases)-1])
	e.Drain()
	e.Exec(harness.OnTables(`UPDATE @ SET v = v;`, tables...))

	e.Use(nil)
	e.Config.Connector = reportSchemaChanges
	e.Drain()
	reports := e.ReadTableReports()
	for _, table := range tables {
		e.ExpectOps(table, "ru")
		if why := reports[table].NeedsBackfill; why != "" {
			t.Errorf("%s is reported: %s", table, why)
		}
	}
}

func setMonetary(e *harness.Env, locale string) {
	e.Admin(fmt.Sprintf("ALTER DATABASE %s SET lc_monetary = '%s'", e.Name, locale))
}

// expectPrices checks the rows that a consumer has of the table prices. Each has one text
// for its price, wherever that stands.
func expectPrices(e *harness.Env, texts ...string) {
	e.T.Helper()
	var rows []string
	for i, text := range texts {
		rows = append(rows, fmt.Sprintf("(%d, '%s', ARRAY['%[2]s'])", i+1, text))
	}
	e.Must(e.Compare("prices", "SELECT * FROM ("+harness.SQLValues(rows)+") v(id, price, list)"))
}

const (
	createPrices = `CREATE TABLE prices (id int PRIMARY KEY, price money, list money[]);`
	insertPrice  = `INSERT INTO prices VALUES (%d, (%d)::money, ARRAY[(%[2]d)::money])`
)

func TestMoneyIsInTheDatabasesLocale(t *testing.T) {
	t.Parallel()
	for locale, want := range map[string][]string{
		"en_US.UTF-8": {"$1,234.00", "-$5.00"},
		"ja_JP.UTF-8": {"￥1,234", "￥-5"},
		"de_DE.UTF-8": {"1.234,00 €", "-5,00 €"},
	} {
		t.Run(locale, func(t *testing.T) {
			t.Parallel()
			e := harness.New(t)
			setMonetary(e, locale)
			e.Exec(createPrices + fmt.Sprintf(insertPrice, 1, 1234))
			e.Drain()
			e.Exec(fmt.Sprintf(insertPrice, 2, -5))
			e.Drain()
			e.ExpectOps("prices", "rc")
			expectPrices(e, want...)
			e.Run(0, "verify")
		})
	}
}

func TestMoneyKeepsOneLocaleUntilTheNextStart(t *testing.T) {
	t.Parallel()
	e := harness.New(t)
	e.Rebackfills = 2
	setMonetary(e, "ja_JP.UTF-8")
	e.Exec(createPrices + fmt.Sprintf(insertPrice, 1, 1234))
	p := e.Start()
	e.AwaitRecords("prices", 1)

	setMonetary(e, "ko_KR.UTF-8")
	e.Admin(`SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity
		WHERE application_name = $1 AND backend_type = 'client backend' AND query = 'COMMIT'`, e.Slot())
	e.Exec(fmt.Sprintf(insertPrice, 2, 5))
	e.AwaitRecords("prices", 2)
	e.Run(0, "backfill", "public.prices")
	e.AwaitRecords("prices", 4)
	expectPrices(e, "￥1,234", "￥5")

	p.Stop()
	e.Drain()
	expectPrices(e, "₩1,234", "₩5")
}

func TestMoneyFromAStandbyIsInThePrimarysLocale(t *testing.T) {
	t.Parallel()
	e := harness.NewPrivate(t, "lc_monetary = 'ja_JP.UTF-8'")
	e.Exec(createPrices + fmt.Sprintf(insertPrice, 1, 1234))
	e.Config.Connector = harness.NewReplica(e, "standby", "lc_monetary = 'C'").Backfill()
	e.Drain()
	expectPrices(e, "￥1,234")
}
