package yarnfs.hadoop;

import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.node.ObjectNode;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.util.ArrayList;
import java.util.Collection;
import java.util.Collections;
import java.util.EnumMap;
import java.util.LinkedHashMap;
import java.util.LinkedHashSet;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.RejectedExecutionException;
import java.util.stream.Collectors;
import org.apache.commons.lang3.Validate;
import org.apache.hadoop.fs.Path;
import org.apache.hadoop.security.Credentials;
import org.apache.hadoop.util.Time;
import org.apache.hadoop.yarn.api.records.LocalResourceVisibility;
import org.apache.hadoop.yarn.server.nodemanager.containermanager.container.Container;
import org.apache.hadoop.yarn.server.nodemanager.containermanager.container.ContainerResourceLocalizedEvent;
import org.apache.hadoop.yarn.server.nodemanager.containermanager.container.ContainerState;
import org.apache.hadoop.yarn.server.nodemanager.containermanager.localizer.LocalResourceRequest;
import org.apache.hadoop.yarn.server.nodemanager.containermanager.localizer.event.ContainerLocalizationRequestEvent;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/** Stands in for YARN's localizer: answers for each withheld resource with the mount's path, or hands it back. */
final class Localizer {
  private static final Logger LOG = LoggerFactory.getLogger(Localizer.class);
  private static final int MAX_WAITING_CONTAINERS = 256;

  private final Node node;
  private final Leases leases;
  private final Queues queues;
  private final Counters counters;
  // No queue: a warm container must not wait behind another's first pass over an archive.
  private final ExecutorService workers = Threads.immediate("yarnfs localizer", MAX_WAITING_CONTAINERS);
  private final ExecutorService recoveries = Threads.queued("yarnfs recovery", 1);

  Localizer(Node node, Leases leases, Queues queues, Counters counters) {
    this.node = node;
    this.leases = leases;
    this.queues = queues;
    this.counters = counters;
  }

  /** Loads the libraries for which the first container would otherwise wait. */
  static void warmUp() {
    try {
      ObjectNode sample = Json.object().put("tokens", Leases.serialize(new Credentials())).put("id", 1L);
      sample.putArray("resources").addObject().put("path", Json.quote("/"));
      Json.parse(Json.bytes(sample)).toString();
    } catch (IOException e) {
      throw new UncheckedIOException(e);
    }
  }

  /** Runs on the dispatcher. */
  void take(Container container, List<Candidate> resources, Settings settings) {
    try {
      WithholdingResourceSet.withhold(container, resources,
          () -> workers.execute(() -> answer(container, resources, settings)));
    } catch (RejectedExecutionException e) {
      counters.leftToYarn(container, resources, Reason.BUSY, MAX_WAITING_CONTAINERS + " containers wait for the mount");
    }
  }

  /**
   * Runs on the dispatcher, and gives a launched container the paths that it had, whatever the settings now are. A
   * download could fail, and YARN would then report the container dead and leave it running.
   */
  void recover(Container container) {
    List<Grant> grants = Grant.stored(node, container);
    if (grants.isEmpty()) {
      return;
    }
    WithholdingResourceSet.withhold(container, resourcesOf(grants), () -> recoveries.execute(() -> {
      if (isWaiting(container)) {
        deliver(container, grants);
      }
    }));
    leases.adopt(container, grants);
    counters.recovered.incr();
    LOG.info("yarnfs recovers container={} resources={}", container.getContainerId(), grants.size());
  }

  private void answer(Container container, List<Candidate> resources, Settings settings) {
    long start = Time.monotonicNow();
    List<Grant> grants = Collections.emptyList();
    try {
      if (isWaiting(container)) {
        queues.check(container, settings);
        List<Grant> granted = grantsOf(container, resources, leases.take(container, resources));
        if (isWaiting(container)) { // or YARN may have deleted the container's folder already
          Grant.store(node, container, granted);
        }
        leases.hold(container, granted);
        grants = granted;
      }
    } catch (Fallback e) {
      if (isWaiting(container)) {
        counters.leftToYarn(container, resources, e.reason, e.getMessage());
      }
    } catch (Throwable e) {
      LOG.error("yarnfs failed to lease for {}", container.getContainerId(), e);
      counters.errors.incr();
      counters.leftToYarn(container, resources, Reason.ERROR, e.toString());
    } finally {
      finish(container, resources, grants, Time.monotonicNow() - start);
    }
  }

  private void finish(Container container, List<Candidate> resources, List<Grant> grants, long millis) {
    boolean waiting = isWaiting(container);
    if (!waiting || grants.isEmpty()) {
      leases.abandon(container);
    }
    if (!waiting) {
      return;
    }
    Set<Candidate> rest = new LinkedHashSet<>(resources);
    grants.forEach(grant -> rest.remove(grant.resource));
    handBack(container, rest);
    deliver(container, grants);
    if (!grants.isEmpty()) {
      counters.served(container, resourcesOf(grants), millis);
    }
  }

  /** Picks the grants from the mount's answers, and reports the refusals. */
  private List<Grant> grantsOf(Container container, List<Candidate> resources, JsonNode answers) {
    Validate.isTrue(answers.size() == resources.size(), "%d answers to %d resources", answers.size(), resources.size());
    Map<Path, Grant> grants = new LinkedHashMap<>();
    for (int i = 0; i < resources.size(); i++) {
      List<Candidate> one = resources.subList(i, i + 1);
      JsonNode refusal = answers.get(i).get("refusal");
      if (refusal != null) {
        counters.leftToYarn(container, one, Reason.REFUSED,
            refusal.path("status").asText() + " " + refusal.path("message").asText());
        continue;
      }
      Grant grant = new Grant(resources.get(i), answers.get(i));
      // YARN makes only one link to a path.
      if (grants.putIfAbsent(grant.path, grant) != null) {
        counters.leftToYarn(container, one, Reason.UNSUPPORTED, "the mount serves another link from the same path");
      }
    }
    return new ArrayList<>(grants.values());
  }

  private void deliver(Container container, List<Grant> grants) {
    for (Grant grant : grants) {
      node.post(new ContainerResourceLocalizedEvent(container.getContainerId(), grant.resource.request, grant.path));
    }
  }

  private void handBack(Container container, Collection<Candidate> resources) {
    Map<LocalResourceVisibility, Collection<LocalResourceRequest>> requests =
        new EnumMap<>(LocalResourceVisibility.class);
    for (Candidate resource : resources) {
      requests.computeIfAbsent(resource.request.getVisibility(), v -> new ArrayList<>()).add(resource.request);
    }
    if (!requests.isEmpty()) {
      node.post(new ContainerLocalizationRequestEvent(container, requests));
    }
  }

  /** Takes the container's lock, and so waits for the transition that withholds the resources. */
  private static boolean isWaiting(Container container) {
    return container.getContainerState() == ContainerState.LOCALIZING;
  }

  private static List<Candidate> resourcesOf(List<Grant> grants) {
    return grants.stream().map(grant -> grant.resource).collect(Collectors.toList());
  }
}
