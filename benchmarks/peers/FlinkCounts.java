import com.fasterxml.jackson.annotation.JsonIgnoreProperties;
import com.fasterxml.jackson.databind.ObjectMapper;
import com.fasterxml.jackson.databind.ObjectReader;
import java.io.IOException;
import java.time.Instant;
import java.util.HashMap;
import java.util.Map;
import org.apache.flink.api.common.eventtime.WatermarkStrategy;
import org.apache.flink.api.common.functions.OpenContext;
import org.apache.flink.api.common.serialization.AbstractDeserializationSchema;
import org.apache.flink.api.common.state.MapState;
import org.apache.flink.api.common.state.MapStateDescriptor;
import org.apache.flink.configuration.Configuration;
import org.apache.flink.connector.kafka.source.KafkaSource;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;
import org.apache.flink.streaming.api.functions.KeyedProcessFunction;
import org.apache.flink.streaming.api.functions.sink.v2.DiscardingSink;
import org.apache.flink.util.Collector;

/**
 * Joins clicks to impressions, drops repeats and counts by ad, with Flink at its best.
 *
 * <p>Its state is on the heap, in one slot. It never expires an id, computes no weights and writes nothing. The first
 * half of the events warms the JIT, and only the second is timed.
 *
 * <p>Arguments: the brokers, the two topics, the number of events, and a folder for checkpoints.
 */
public class FlinkCounts {
  private static final String CLICKED = "clicked";
  private static final String EARLY_CLICK = "early click";

  @JsonIgnoreProperties(ignoreUnknown = true)
  public static class Event {
    public String impression_id;
    public String campaign;
    public String ad; // A click has none.
    public long time;

    public void setTimestamp(String text) {
      time = Instant.parse(text).toEpochMilli();
    }
  }

  static class FromJson extends AbstractDeserializationSchema<Event> {
    private static final ObjectReader READER = new ObjectMapper().readerFor(Event.class);

    @Override
    public Event deserialize(byte[] value) throws IOException {
      return READER.readValue(value);
    }
  }

  static class Count extends KeyedProcessFunction<String, Event, String> {
    private final long events;
    private long read;
    private long impressions;
    private long clicks;
    private long warmAtNanos;
    private transient MapState<String, String> adById;
    private transient MapState<String, long[]> countsByAd;

    Count(long events) {
      this.events = events;
    }

    @Override
    public void open(OpenContext context) {
      adById = getRuntimeContext().getMapState(new MapStateDescriptor<>("ads", String.class, String.class));
      countsByAd = getRuntimeContext().getMapState(new MapStateDescriptor<>("counts", String.class, long[].class));
    }

    @Override
    public void processElement(Event event, Context context, Collector<String> output) throws Exception {
      String known = adById.get(event.impression_id);
      if (event.ad != null && (known == null || known.equals(EARLY_CLICK))) {
        adById.put(event.impression_id, known == null ? event.ad : CLICKED);
        add(event.ad, 1, known == null ? 0 : 1);
      } else if (event.ad == null && known == null) {
        adById.put(event.impression_id, EARLY_CLICK);
      } else if (event.ad == null && !known.equals(CLICKED) && !known.equals(EARLY_CLICK)) {
        adById.put(event.impression_id, CLICKED);
        add(known, 0, 1);
      }
      read++;
      if (read == events / 2) {
        warmAtNanos = cpuNanos();
      } else if (read == events) {
        double seconds = (cpuNanos() - warmAtNanos) / 1e9;
        System.out.println(
            new ObjectMapper().writeValueAsString(Map.of("cpu", seconds, "impressions", impressions, "clicks", clicks)));
        Runtime.getRuntime().halt(0);
      }
    }

    private void add(String ad, int shown, int clicked) throws Exception {
      long[] counts = countsByAd.get(ad);
      if (counts == null) {
        counts = new long[2];
        countsByAd.put(ad, counts);
      }
      counts[0] += shown;
      counts[1] += clicked;
      impressions += shown;
      clicks += clicked;
    }
  }

  private static long cpuNanos() {
    return ProcessHandle.current().info().totalCpuDuration().orElseThrow().toNanos();
  }

  public static void main(String[] arguments) throws Exception {
    Map<String, String> settings = new HashMap<>();
    settings.put("execution.checkpointing.dir", arguments[4]);
    for (String part : new String[] {"rest.bind-address", "jobmanager.bind-host", "taskmanager.bind-host", "taskmanager.host"}) {
      settings.put(part, "127.0.0.1");
    }
    var environment = StreamExecutionEnvironment.createLocalEnvironment(1, Configuration.fromMap(settings));
    environment.enableCheckpointing(600_000);
    environment.getConfig().enableObjectReuse();
    KafkaSource<Event> source =
        KafkaSource.<Event>builder()
            .setBootstrapServers(arguments[0])
            .setTopics(arguments[1], arguments[2])
            .setProperty("max.poll.records", "5000")
            .setValueOnlyDeserializer(new FromJson())
            .build();
    environment
        .fromSource(source, WatermarkStrategy.noWatermarks(), "events")
        .keyBy(event -> event.campaign)
        .process(new Count(Long.parseLong(arguments[3])))
        .sinkTo(new DiscardingSink<>());
    environment.execute();
  }
}
