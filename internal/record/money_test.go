package record

import (
	"encoding/json"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/pgsource/pgsource/config"
	"github.com/pgsource/pgsource/internal/postgres/pgtext"
	"github.com/pgsource/pgsource/internal/postgres/sqltype"
	"github.com/pgsource/pgsource/testenv"
)

// The server is the judge of what a value's amount is, and of what a key's text means.
func TestMoneyInEveryLocale(t *testing.T) {
	t.Parallel()
	conn := must(pgx.Connect(t.Context(), testenv.SharedPostgres(t).NewDatabase(t).URL))(t)
	locales := strings.Fields(string(must(exec.Command("locale", "-a").Output())(t)))
	locales = slices.DeleteFunc(locales, func(name string) bool { return !strings.Contains(name, "utf8") })
	scales := map[int]bool{}
	for _, locale := range locales {
		const moneyOID = 790
		must(conn.Exec(t.Context(), "SELECT set_config('lc_monetary', $1, false)", locale))(t)
		money := must(sqltype.Load(t.Context(), conn, []uint32{moneyOID}))(t)[moneyOID]
		scale := pgtext.NewMoney(money.Sample).Scale
		scales[scale] = true
		encoder := func(mode config.DecimalMode) *Encoder {
			return newEncoder(t, config.Encoding{Debezium: true, Modes: config.Modes{Decimal: mode}}, items(1, col("m", money)))
		}
		precise, double, plain := encoder(""), encoder(config.DecimalDouble), encoder(config.DecimalString)

		for _, literal := range []string{"0", "0.05", "-1", "1234", "-12345678.125"} {
			var text, amount string
			row := conn.QueryRow(t.Context(), "SELECT m::text, m::numeric::text FROM CAST($1::text::numeric AS money) m", literal)
			must(0, row.Scan(&text, &amount))(t)
			var asBytes struct{ M []byte }
			var asDouble struct{ M float64 }
			var asString struct{ M string }
			for e, into := range map[*Encoder]any{precise: &asBytes, double: &asDouble, plain: &asString} {
				key := must(e.AppendKey(nil, tuple(text)))(t)
				must(0, json.Unmarshal(key, into))(t)
				back, ok := e.KeyText(key)
				if !ok {
					t.Fatalf("%s: no row has the key %s of %s", locale, key, text)
				}
				var again string
				must(0, conn.QueryRow(t.Context(), "SELECT $1::text::money::text", back[0]).Scan(&again))(t)
				if again != text {
					t.Errorf("%s: the key %s of %s finds %s", locale, key, text, again)
				}
			}
			decimal := must(pgtext.FormatDecimal(asBytes.M, max(scale, 2)))(t)
			want := must(strconv.ParseFloat(amount, 64))(t)
			if asString.M != amount || asDouble.M != want || must(strconv.ParseFloat(decimal, 64))(t) != want {
				t.Errorf("%s: %s is sent as %s, %v and %q, want %s", locale, text, decimal, asDouble.M, asString.M, amount)
			}
		}
	}
	if !scales[0] || !scales[2] || !scales[3] {
		t.Fatalf("the locales have only the scales %v: run scripts/setup", scales)
	}
}
