import io.debezium.transforms.ExtractNewRecordState;
import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.nio.charset.StandardCharsets;
import java.util.Map;
import org.apache.kafka.connect.data.ConnectSchema;
import org.apache.kafka.connect.data.SchemaAndValue;
import org.apache.kafka.connect.json.JsonConverter;
import org.apache.kafka.connect.sink.SinkRecord;

/**
 * Does what a Kafka Connect sink does before it writes: converts, validates and unwraps.
 * Each line of input is a key, a tab and a value; each line of output is a row.
 */
class Unwrap {
    static final JsonConverter converter = new JsonConverter();

    static SchemaAndValue read(String json) {
        SchemaAndValue data = converter.toConnectData("t", json.getBytes(StandardCharsets.UTF_8));
        ConnectSchema.validateValue(data.schema(), data.value());
        return data;
    }

    public static void main(String[] args) throws Exception {
        converter.configure(Map.of("replace.null.with.default", "false"), false);
        var unwrap = new ExtractNewRecordState<SinkRecord>();
        unwrap.configure(Map.of("replace.null.with.default", "false", "delete.tombstone.handling.mode", "drop"));
        var input = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
        for (String line; (line = input.readLine()) != null; ) {
            SchemaAndValue key = read(line.split("\t")[0]), value = read(line.split("\t")[1]);
            SinkRecord row = unwrap.apply(new SinkRecord("t", 0, key.schema(), key.value(), value.schema(), value.value(), 0));
            if (row != null) {
                System.out.write(converter.fromConnectData("t", row.valueSchema(), row.value()));
                System.out.println();
            }
        }
    }
}
