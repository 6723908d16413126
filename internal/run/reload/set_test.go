package reload

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/hashicorp/go-hclog"

	"github.com/pgsource/pgsource/config"
)

const sample = `
kafka {
  brokers             = ["localhost:9092"]
  offsets_signing_key = "0123456789abcdef"
  sasl {
    mechanism = "PLAIN"
    username  = "pgsource"
    password  = file("password")
  }
}
http { listen = "127.0.0.1:9404" }
connector "a" {
  postgres { url = file("url") }
  tables = ["public.*"]
  audit { interval_seconds = 60 }
  table "public.users" { exclude_columns = ["ssn"] }
}
connector "b" {
  postgres { url = "postgres://u:one@db/b" }
  tables = ["sales.orders"]
  records {
    format = "avro"
    schema_registry {
      url      = "http://localhost:8081"
      username = "u"
      password = "first"
    }
  }
}
`

type directory struct {
	*testing.T
	path string
}

func newDirectory(t *testing.T) directory {
	d := directory{t, t.TempDir()}
	d.write("password", "secret")
	d.write("url", "postgres://u:one@db/a")
	d.write("url2", "postgres://u:one@db/a")
	return d
}

func (d directory) write(name, text string) {
	if err := os.WriteFile(filepath.Join(d.path, name), []byte(text), 0o600); err != nil {
		d.Fatal(err)
	}
}

func (d directory) load(text string) *config.File {
	d.Helper()
	d.write("pgsource.hcl", text)
	file, err := config.Load(filepath.Join(d.path, "pgsource.hcl"))
	if err != nil {
		d.Fatal(err)
	}
	return file
}

func TestWhatAnEditChanges(t *testing.T) {
	const nothing = "added [] replaced [] removed [] abandoned []"
	for _, c := range []struct{ old, new, want string }{
		{"", "# a comment\n", nothing},
		{`audit {`, "on_error = \"halt\"\naudit {", nothing},
		{`file("url")`, `file("url2")`, nothing},
		{`file("password")`, `"secret"`, nothing},
		{`= 60`, `= 61`, "replaced [a] removed [] abandoned []"},
		{`audit { interval_seconds = 60 }`, ``, "replaced [a] "},
		{`"ssn"`, `"ssn", "iban"`, "replaced [a] "},
		{`public.*`, `public.u*`, "replaced [a] "},
		{`u:one@db/b`, `u:two@db/b`, "replaced [b] removed [] abandoned []"},
		{`"first"`, `"second"`, "replaced [b] "},
		{`url = file("url")`, "\nurl = file(\"url\")\nslot = \"other\"\n", "replaced [a] removed [] abandoned [pgsource_a]"},
		{`connector "b"`, `connector "c"`, "added [c] replaced [] removed [b] abandoned [pgsource_b]"},
		{`connector "b"`, `connector "B"`, "added [B] replaced [] removed [b] abandoned []"},
		{`file("password")`, `"other"`, "replaced [a b] "},
		{`localhost:9092`, `localhost:9093`, "replaced [a b] "},
		{`kafka {`, "kafka {\noffsets_topic = \"other\"", "cannot change kafka.offsets_topic:"},
		{`0123456789abcdef`, `fedcba9876543210`, "cannot change kafka.offsets_signing_key:"},
		{`http { listen = "127.0.0.1:9404" }`, `cluster { group = "g" }`, "cannot change http.listen, the cluster block:"},
	} {
		d := newDirectory(t)
		set := newSet(d.load(sample), hclog.NewNullLogger())
		next, changed, err := set.next(d.load(strings.Replace(sample, c.old, c.new, 1)), hclog.NewNullLogger())
		var slots []string
		for _, old := range changed.abandoned {
			slots = append(slots, old.Postgres.Slot)
		}
		got := fmt.Sprintf("added %v replaced %v removed %v abandoned %v", changed.added, changed.replaced, changed.removed, slots)
		if err != nil {
			got = err.Error()
		} else if kept := next.Connector("a") == set.Connector("a"); kept == strings.Contains(got, "replaced [a") {
			t.Errorf("%s: %s, but kept is %v", c.new, got, kept)
		}
		if !strings.Contains(got, c.want) {
			t.Errorf("%s: got %q, want %q", c.new, got, c.want)
		}
	}
}

func TestSecretsRotateAndMoveWithoutARestart(t *testing.T) {
	d := newDirectory(t)
	first := newSet(d.load(sample), hclog.NewNullLogger())
	set, url := first, first.File.Connectors[0].Postgres.URL
	reload := func(text string) {
		t.Helper()
		next, changed, err := set.next(d.load(text), hclog.NewNullLogger())
		if err != nil || changed.kept != 2 || !next.SameKafka(first) {
			t.Fatalf("%d connectors are kept: %v", changed.kept, err)
		}
		changed.adoptSecrets()
		set = next
	}

	d.write("password", "rotated")
	d.write("url", "postgres://u:two@db/a")
	reload(sample)

	d.write("url2", "postgres://u:two@db/a")
	reload(strings.Replace(sample, `file("url")`, `file("url2")`, 1))
	d.write("url2", "postgres://u:three@db/a")
	if got, err := url.Reveal(); got != "postgres://u:three@db/a" {
		t.Errorf("the running connector reads %q: %v", got, err)
	}
}
