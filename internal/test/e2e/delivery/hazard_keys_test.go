package delivery

import (
	"cmp"
	"fmt"
	"strings"
	"testing"

	"github.com/pgsource/pgsource/internal/test/harness"
)

// keyTypes are off the search_path, as extensions often are. Some builds lack ICU.
const keyTypes = `CREATE SCHEMA ext; GRANT USAGE ON SCHEMA ext TO PUBLIC;
	CREATE EXTENSION citext SCHEMA ext; CREATE EXTENSION ltree SCHEMA ext; CREATE EXTENSION hstore SCHEMA ext;
	CREATE EXTENSION cube SCHEMA ext; CREATE EXTENSION isn SCHEMA ext;
	CREATE TYPE ext.mood AS ENUM ('z', 'a', 'm'); CREATE TYPE ext.pair AS (x int, y text);
	CREATE DOMAIN ext.mood_domain AS ext.mood; CREATE DOMAIN ext.email AS ext.citext; CREATE DOMAIN ext.work_email AS ext.email;
	CREATE DOMAIN ext.code AS char(4); CREATE DOMAIN ext.flags AS bit(3); CREATE DOMAIN ext.ints AS int[]; CREATE DOMAIN ext.pair_domain AS ext.pair;
	DO $$ BEGIN
		CREATE COLLATION ext."odd ""one" (provider = icu, locale = 'de-u-kn-true');
		CREATE COLLATION ext.caseless (provider = icu, locale = 'und-u-ks-level2', deterministic = false);
	EXCEPTION WHEN feature_not_supported THEN
		CREATE COLLATION ext."odd ""one" FROM "POSIX"; CREATE COLLATION ext.caseless FROM "POSIX";
	END $$;
	CREATE FUNCTION ext.compare(a int, b int) RETURNS int LANGUAGE sql IMMUTABLE AS 'SELECT btint4cmp(b, a)';
	CREATE OPERATOR ext.< (LEFTARG = int, RIGHTARG = int, FUNCTION = int4gt); CREATE OPERATOR ext.<= (LEFTARG = int, RIGHTARG = int, FUNCTION = int4ge);
	CREATE OPERATOR ext.> (LEFTARG = int, RIGHTARG = int, FUNCTION = int4lt); CREATE OPERATOR ext.>= (LEFTARG = int, RIGHTARG = int, FUNCTION = int4le);
	CREATE OPERATOR CLASS ext.backward FOR TYPE int USING btree AS
		OPERATOR 1 ext.<, OPERATOR 2 ext.<=, OPERATOR 3 =, OPERATOR 4 ext.>=, OPERATOR 5 ext.>, FUNCTION 1 ext.compare(int, int);`

// keyCase is a table whose key is an index on its columns, by default just k.
type keyCase struct{ columns, index, rows string }

func ofType(name string, values ...string) keyCase {
	return keyCase{columns: "k " + name, rows: "('" + strings.Join(values, "'), ('") + "')"}
}

func (c keyCase) by(index string) keyCase {
	c.index = index
	return c
}

const (
	twoByTwo = `(1, 'a'), (1, 'B'), (2, 'a'), (2, 'B'), (10, 'c')`
	cubed    = `(1, 1, 1), (1, 1, 2), (1, 2, 1), (1, 2, 2), (2, 1, 2), (2, 2, 1), (3, 3, 3)`
)

var keyCases = []keyCase{
	ofType("int8", "-9223372036854775808", "9007199254740992", "9007199254740993", "9223372036854775807"),
	ofType("numeric", "-Infinity", "1.10", "1.100000000000000000001", "Infinity", "NaN"),
	ofType("float4", "-0", "0.1", "0.10000001", "NaN"),
	ofType("float8", "-Infinity", "5e-324", "0.1", "0.10000000000000002", "NaN"),
	ofType("bool", "f", "t"),
	ofType("text", "", " ", "NULL", `''); --\`, "\n\"", "é", "😀"),
	ofType("text", "a", "B", "é").by("k text_pattern_ops"),
	ofType(`text COLLATE ext."odd ""one"`, "a2", "a10", "B", "ä"),
	ofType("text", "a2", "a10", "B", "ä").by(`k COLLATE ext."odd ""one" DESC`),
	ofType("text COLLATE ext.caseless", "a", "B", "c"),
	ofType("varchar(9)", "a", "a ", "a\t").by("k varchar_pattern_ops"),
	ofType("char(3)", "", "a", "a\t", "ab"),
	ofType(`"char"`, "", "a", `\`),
	ofType("name", "", "a", "B"),
	ofType("bytea", "", `\x00`, `\x0000`, `\xff`),
	ofType("bit(3)", "001", "010", "100"),
	ofType("varbit", "", "0", "00", "1"),
	ofType("money", "-1.01", "0", "1000.50"),
	ofType("date", "-infinity", "0044-03-15 BC", "2024-02-01", "12024-01-02", "infinity"),
	ofType("timestamptz", "0001-01-01 BC", "1883-01-01 00:00+01:23:45", "2024-10-27 00:30:00.000001Z", "2024-10-27 00:30:00.000002Z", "infinity"),
	ofType("timetz", "12:00+01", "11:00+00", "24:00-15:59"),
	ofType("interval", "-1 year +2 days -00:00:01", "1 mon", "31 days"),
	ofType("uuid", "00000000-0000-0000-0000-000000000000", "ffffffff-0000-0000-0000-000000000000"),
	ofType("inet", "10.0.0.1", "10.0.0.1/8", "::1"),
	ofType("cidr", "9.0.0.0/8", "10.0.0.0/8", "10.0.0.1/32"),
	ofType("pg_lsn", "0/A", "0/10", "1/0"),
	ofType("regtype", "int4", "ext.mood", "text[]"),
	ofType("jsonb", "null", `"a"`, "1.0", "[]", `{"a": 9007199254740993}`),
	ofType("tsvector", "", "a:1", "b c"),
	ofType("text[]", "{}", "{NULL}", `{"NULL"}`, "{{a},{b}}"),
	ofType("varchar[]", "{}", "{a}", "{a,b}"),
	ofType("tstzrange", "empty", "(,)", "[2024-01-01,)"),
	ofType("int4multirange", "{}", "{[1,2),[9,10)}", "{[10,11)}"),
	ofType("ext.mood", "z", "a", "m"),
	ofType("ext.mood[]", "{z}", "{a}", "{m}"),
	ofType("ext.pair", "(2,)", "(2,a)", "(10,)", "(,)"),
	ofType("ext.pair", "(2,)", "(2,a)", "(10,)").by("k record_image_ops"),
	ofType("ext.citext", "a", "B", "c", "D"),
	ofType("ext.citext", "a", "A", "b").by("k text_ops"),
	ofType("ext.ltree", "", "a.b", "a_b", "a.b.c"),
	ofType("ext.hstore", "", "a=>1", "a=>NULL", "b=>1"),
	ofType("ext.cube", "(0.1)", "(0.10000000000000002)", "(1,2),(3,4)"),
	ofType("ext.isbn13", "9780393040029", "9780262510875"),
	ofType("ext.mood_domain", "z", "a", "m"),
	ofType("ext.work_email", "a", "B", "c"),
	ofType("ext.code", "aa", "ab", "b"),
	ofType("ext.flags", "001", "010", "011"),
	ofType("ext.ints", "{2}", "{10}", "{10,1}"),
	ofType("ext.pair_domain", "(2,)", "(10,a)"),
	ofType("int", "1", "2", "10").by("k ext.backward"),
	ofType("int", "1", "2", "10").by("k NULLS FIRST"),
	ofType("int", "1", "2", "10").by("k DESC NULLS LAST) INCLUDE (n"),
	{"k text", "", `(repeat('compressed', 9000)), ((SELECT string_agg(md5(i::text), '') FROM generate_series(1, 75) i))`},
	{"a int, b text", "b, a", twoByTwo},
	{"a int, b text", "a, b, a", twoByTwo},
	{"a int, b text", "a DESC, b DESC", twoByTwo},
	{"a int, b text", `a, b COLLATE ext."odd ""one"`, twoByTwo},
	{"a int, b ext.citext", "a, b", twoByTwo},
	{"a int, b ext.email", "b DESC, a ext.backward", twoByTwo},
	{"a ext.mood, b ext.pair", "a, b", `('z', '(1,)'), ('z', '(,a)'), ('a', '(1,a)')`},
	{"a int, b int, c int", "a, b DESC, c", cubed},
	{"a int, b int, c int", "c DESC, a, b", cubed},
	{`t int, wanted int, "column2" int`, `t, wanted, "column2"`, cubed},
	{`"order" int, "a ""b"".c" int, "$1 %s" int`, `"$1 %s" DESC, "order", "a ""b"".c"`, cubed},
}

func (c keyCase) create(e *harness.Env, table string) (rows int) {
	e.T.Helper()
	e.Exec(fmt.Sprintf(`CREATE TABLE %[1]s (%[2]s, n int DEFAULT 0, body text DEFAULT repeat('toast', 500));
		ALTER TABLE %[1]s ALTER body SET STORAGE EXTERNAL;
		DO $$ DECLARE c name; BEGIN FOR c IN SELECT attname FROM pg_attribute WHERE attrelid = '%[1]s'::regclass AND attnum > 0 LOOP
			EXECUTE format('ALTER TABLE %[1]s ALTER %%I SET NOT NULL', c);
		END LOOP; END $$;
		CREATE UNIQUE INDEX %[1]s_key ON %[1]s (%[3]s); ALTER TABLE %[1]s REPLICA IDENTITY USING INDEX %[1]s_key;
		INSERT INTO %[1]s VALUES %[4]s`, table, c.columns, cmp.Or(c.index, "k"), c.rows))
	return harness.Query[int](e, "SELECT count(*) FROM "+table)
}

// Each row is a chunk, so each key is a bound. The update leaves the TOASTed body to
// be looked up by that key, and would leave a second row if its bytes differed.
func TestHazardKeysOfEveryKind(t *testing.T) {
	harness.Slow(t)
	t.Parallel()
	e := harness.New(t)
	e.Admin(keyTypes)
	rows, updates := make([]int, len(keyCases)), ""
	for i, c := range keyCases {
		rows[i] = c.create(e, fmt.Sprint("t", i))
		updates += fmt.Sprintf("UPDATE t%d SET n = 1;", i)
	}
	e.Config.Connector = `backfill { chunk_rows = 1 }`
	e.Drain()
	e.Exec(updates)
	e.Drain()
	for i, c := range keyCases {
		table, query := fmt.Sprint("t", i), ""
		if c.columns == "k ext.hstore" { // to_jsonb has a cast for it
			query = "SELECT k::text, n, body FROM " + table
		}
		if ops := e.Ops(table); ops != strings.Repeat("r", rows[i])+strings.Repeat("u", rows[i]) {
			t.Errorf("%.80v: %d rows gave %q", c, rows[i], ops)
		}
		e.ExpectFolds(table, query)
	}
}

func TestHazardRestartAtEachChunk(t *testing.T) {
	t.Parallel()
	e := harness.New(t)
	e.Admin(keyTypes)
	rows := keyCase{
		"a ext.email, b float8, c text", "a DESC, b, c",
		`('a', 0.1, ''), ('a', 0.1, E'"\\\n<😀'), ('a', 0.10000000000000002, ''), ('B', 'NaN', 'NULL'), ('c', '-0', ''), ('c', 1, '')`,
	}.create(e, "items")
	e.Config.Connector = harness.Paced(1, 1)
	for n := 1; n < rows; n++ {
		p := e.Start()
		e.AwaitRecords("items", n)
		p.Kill()
	}
	e.Drain()
	e.ExpectOps("items", strings.Repeat("r", rows))
	e.Converged("items")
}

// Chunks that began at the start of the index, or of one value of its first column,
// would read each of its pages many times over.
func TestHazardLateChunksAreAsCheapAsTheFirst(t *testing.T) {
	t.Parallel()
	const rows, chunk = 20_000, 200
	e := harness.New(t)
	e.Admin(keyTypes + `ALTER ROLE ` + e.DB.Name + ` SET enable_indexscan = off`)
	cases := []keyCase{
		{"a int, b text", "a, b", ""},
		{"a int, b varchar", `a DESC, b COLLATE ext."odd ""one" DESC`, ""},
		{"a int, b text", "a, b DESC", ""},
		{"a int, b ext.email", "a, b", ""},
	}
	for i, c := range cases {
		e.Exec(harness.OnTable(fmt.Sprint("t", i), fmt.Sprintf(`CREATE TABLE @ (%s) WITH (autovacuum_enabled = off);
			ALTER TABLE @ ALTER a SET NOT NULL, ALTER b SET NOT NULL;
			INSERT INTO @ SELECT i %% 2, md5(i::text) FROM generate_series(1, %d) i;
			CREATE UNIQUE INDEX @_key ON @ (%s); ALTER TABLE @ REPLICA IDENTITY USING INDEX @_key`, c.columns, rows, c.index)))
	}
	e.Config.Connector = fmt.Sprintf(`backfill { chunk_rows = %d }`, chunk)
	e.Drain()
	for i, c := range cases {
		index := fmt.Sprintf("t%d_key", i)
		e.AwaitSQL(`SELECT pg_stat_get_tuples_returned($1::regclass) + pg_stat_get_tuples_returned($2::regclass) >= 2 * $3::int`, index, fmt.Sprint("t", i), rows)
		read := harness.Query[int](e, `SELECT pg_stat_get_blocks_fetched($1::regclass)`, index)
		pages := harness.Query[int](e, `SELECT pg_relation_size($1::regclass) / 8192`, index)
		if read < pages/2 || read > pages+10*rows/chunk {
			t.Errorf("(%s) by (%s): %d reads of an index of %d pages", c.columns, c.index, read, pages)
		}
	}
}
