import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.time.Duration;
import java.util.Arrays;
import java.util.HexFormat;
import java.util.Properties;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.common.utils.Bytes;
import org.apache.kafka.streams.KafkaStreams;
import org.apache.kafka.streams.StoreQueryParameters;
import org.apache.kafka.streams.StreamsBuilder;
import org.apache.kafka.streams.errors.InvalidStateStoreException;
import org.apache.kafka.streams.kstream.Consumed;
import org.apache.kafka.streams.kstream.Materialized;
import org.apache.kafka.streams.state.QueryableStoreTypes;
import org.apache.kafka.streams.state.Stores;

/**
 * Keeps a KTable of each topic. The arguments are the brokers, the application's id, a directory and the topics.
 * Each line of input is a topic. Its answer is a line with the table's values in hex, or "?" during a rebalance.
 */
class Tables {
    public static void main(String[] args) throws Exception {
        var settings = new Properties();
        settings.put("bootstrap.servers", args[0]);
        settings.put("application.id", args[1]);
        settings.put("state.dir", args[2]);
        settings.put("isolation.level", "read_committed");
        // Each topic is its own changelog, since a separate one would not grow when partitions are added.
        settings.put("topology.optimization", "all");
        settings.put("metadata.max.age.ms", "1000");

        var builder = new StreamsBuilder();
        for (String topic : Arrays.copyOfRange(args, 3, args.length)) {
            builder.table(topic, Consumed.with(Serdes.Bytes(), Serdes.ByteArray()),
                    Materialized.as(Stores.inMemoryKeyValueStore(topic)));
        }
        var streams = new KafkaStreams(builder.build(settings), settings);
        streams.start();

        var input = new BufferedReader(new InputStreamReader(System.in));
        for (String topic; (topic = input.readLine()) != null; ) {
            if (streams.state().hasStartedOrFinishedShuttingDown()) {
                System.exit(1);
            }
            System.out.println(values(streams, topic));
        }
        streams.close(Duration.ZERO);
    }

    static String values(KafkaStreams streams, String topic) {
        var query = StoreQueryParameters.fromNameAndType(topic, QueryableStoreTypes.<Bytes, byte[]>keyValueStore());
        var line = new StringBuilder();
        try (var entries = streams.store(query).all()) {
            entries.forEachRemaining(entry -> line.append(HexFormat.of().formatHex(entry.value)).append(' '));
        } catch (InvalidStateStoreException e) {
            return "?";
        }
        return line.toString();
    }
}
