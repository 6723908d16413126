package config

import (
	"reflect"
	"testing"
)

func TestSettingsBuiltByHandGetTheDefaultsOfAFile(t *testing.T) {
	for profile, records := range map[string]Records{
		"pgsource": {Toast: ToastFill, Truncate: TruncateDelete},
		"debezium": {Toast: ToastFill, Truncate: TruncateDelete, Encoding: Encoding{Debezium: true}},
	} {
		file, err := parse("pgsource.hcl", []byte(`
kafka { brokers = ["localhost:9092"] }
connector "My-shop" {
  postgres { url = "host=localhost" }
  tables = ["public.*"]
  records { profile = "`+profile+`" }
}`), nil)
		if err != nil {
			t.Fatal(err)
		}
		byHand := Connector{Name: "My-shop", Records: Records{Encoding: records.Encoding}}
		for _, c := range []*Connector{file.Connectors[0], byHand.WithDefaults(), byHand.WithDefaults().WithDefaults()} {
			if c.Postgres.Slot != "pgsource_my_shop" || c.Postgres.Publication != "pgsource_my_shop" ||
				c.Backfill != (Backfill{ChunkRows: 10_000, MaxPendingChunks: 4, Readers: 1}) || c.Records != records ||
				c.Topics.Prefix != "My-shop" || c.Topics.Partitions != -1 || c.Topics.ReplicationFactor != -1 {
				t.Errorf("profile %s: %+v", profile, c)
			}
		}
		if byHand.Postgres.Slot != "" {
			t.Error("WithDefaults changed the caller's settings")
		}
		want := Kafka{Brokers: []string{"localhost:9092"}, OffsetsTopic: "pgsource-offsets", Compression: "snappy"}
		for _, k := range []Kafka{file.Kafka, Kafka{Brokers: want.Brokers}.WithDefaults()} {
			if !reflect.DeepEqual(k, want) {
				t.Errorf("%+v", k)
			}
		}
	}
}
