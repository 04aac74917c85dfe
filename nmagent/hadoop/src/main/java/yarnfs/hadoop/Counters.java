package yarnfs.hadoop;

import java.util.EnumMap;
import java.util.List;
import java.util.Map;
import java.util.stream.Collectors;
import org.apache.hadoop.metrics2.MetricsCollector;
import org.apache.hadoop.metrics2.MetricsSource;
import org.apache.hadoop.metrics2.lib.DefaultMetricsSystem;
import org.apache.hadoop.metrics2.lib.MetricsRegistry;
import org.apache.hadoop.metrics2.lib.MutableCounterLong;
import org.apache.hadoop.metrics2.lib.MutableGaugeInt;
import org.apache.hadoop.yarn.server.nodemanager.containermanager.container.Container;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/** The metrics source Yarnfs, and the log lines that go with its counts. */
final class Counters implements MetricsSource {
  private static final Logger LOG = LoggerFactory.getLogger(Counters.class);
  private static final String NAME = "Yarnfs";
  private static final int MAX_LINKS_LOGGED = 10;

  final MetricsRegistry registry = new MetricsRegistry(NAME).setContext("yarn");
  final MutableGaugeInt mountUp = registry.newGauge("MountUp", "1 while the mount answers", 0);
  final MutableGaugeInt leases = registry.newGauge("Leases", "Containers that hold or await a lease", 0);
  final MutableCounterLong errors = counter("Errors", "Faults of the plug-in itself");
  final MutableCounterLong recovered = counter("RecoveredContainers", "Lazy containers taken over after a restart");
  final MutableCounterLong failedReads = counter("ContainersWithFailedReads", "Containers that got an I/O error");
  private final MutableCounterLong lazyContainers = counter("LazyContainers", "Containers with a lazy resource");
  private final MutableCounterLong lazyResources = counter("LazyResources", "Resources that the mount served");
  private final MutableCounterLong lazyBytes = counter("LazyBytes", "Size of the served resources' sources");
  private final MutableCounterLong lazyMillis = counter("LazyWaitMillis", "Time that containers waited for leases");
  private final MutableCounterLong observedResources = counter("ObservedResources", "Downloads that could be lazy");
  private final MutableCounterLong observedBytes = counter("ObservedBytes", "Size of the observed downloads");
  private final MutableCounterLong observedMillis = counter("ObservedWaitMillis", "Wait for the observed downloads");
  private final Map<Reason, MutableCounterLong> fallbacks = new EnumMap<>(Reason.class);

  Counters() {
    for (Reason reason : Reason.values()) {
      fallbacks.put(reason, counter("Fallback" + reason.label, "Resources left to YARN: " + reason.explanation));
    }
  }

  void register() {
    DefaultMetricsSystem.instance().register(NAME, "Lazy localization by yarnfs", this);
  }

  @Override
  public void getMetrics(MetricsCollector collector, boolean all) {
    registry.snapshot(collector.addRecord(registry.info()), all);
  }

  void served(Container container, List<Candidate> resources, long millis) {
    lazyContainers.incr();
    lazyResources.incr(resources.size());
    lazyBytes.incr(size(resources));
    lazyMillis.incr(millis);
    LOG.info("yarnfs serves {} millis={}", describe(container, resources), millis);
  }

  void observed(Container container, List<Candidate> resources, long millis) {
    observedResources.incr(resources.size());
    observedBytes.incr(size(resources));
    observedMillis.incr(millis);
    LOG.info("yarnfs would have served {} millis={}", describe(container, resources), millis);
  }

  void leftToYarn(Container container, List<Candidate> resources, Reason reason) {
    leftToYarn(container, resources, reason, reason.explanation);
  }

  void leftToYarn(Container container, List<Candidate> resources, Reason reason, String detail) {
    fallbacks.get(reason).incr(resources.size());
    String line = "yarnfs leaves to YARN " + describe(container, resources) + " reason=" + reason.label
        + " detail=" + Json.quote(detail);
    if (reason.trouble) {
      LOG.warn(line);
    } else {
      LOG.info(line);
    }
  }

  private MutableCounterLong counter(String name, String description) {
    return registry.newCounter(name, description, 0L);
  }

  private static long size(List<Candidate> resources) {
    return resources.stream().mapToLong(Candidate::size).sum();
  }

  private static String describe(Container container, List<Candidate> resources) {
    String links = resources.stream().limit(MAX_LINKS_LOGGED).map(Candidate::link).collect(Collectors.joining(","));
    return "container=" + container.getContainerId() + " user=" + Json.quote(container.getUser())
        + " resources=" + resources.size() + " bytes=" + size(resources) + " links=" + Json.quote(links);
  }
}
