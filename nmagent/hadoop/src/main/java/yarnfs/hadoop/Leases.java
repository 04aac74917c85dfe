package yarnfs.hadoop;

import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.node.ArrayNode;
import com.fasterxml.jackson.databind.node.ObjectNode;
import java.io.ByteArrayOutputStream;
import java.io.DataOutputStream;
import java.io.IOException;
import java.net.URI;
import java.util.Collections;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.RejectedExecutionException;
import java.util.concurrent.TimeUnit;
import java.util.function.UnaryOperator;
import org.apache.hadoop.security.Credentials;
import org.apache.hadoop.util.Time;
import org.apache.hadoop.yarn.api.records.ApplicationId;
import org.apache.hadoop.yarn.api.records.ContainerId;
import org.apache.hadoop.yarn.api.records.LocalResourceType;
import org.apache.hadoop.yarn.server.nodemanager.containermanager.container.Container;
import org.apache.hadoop.yarn.server.nodemanager.containermanager.localizer.LocalResourceRequest;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/** Takes, renews and releases one lease for each container, and keeps the mount in step with the NodeManager. */
final class Leases {
  private static final Logger LOG = LoggerFactory.getLogger(Leases.class);
  private static final int RENEW_MILLIS = 20_000;
  private static final int STOP_SECONDS = 2;
  // A release may wait for the upload of an index.
  private static final int RELEASE_THREADS = 8;
  private static final int MAX_LOG_DIRS = 64;

  private final Node node;
  private final Mount mount;
  private final UnaryOperator<String> readerOf;
  private final Counters counters;
  private final ExecutorService releases = Threads.queued("yarnfs release", RELEASE_THREADS);
  /** By container id. */
  private final Map<String, Lease> held = new ConcurrentHashMap<>();
  /** Live containers that may have a lease, held or not: a request that timed out may yet have been served. */
  private final Set<ContainerId> mayHaveLease = ConcurrentHashMap.newKeySet();
  /** The applications whose end the mount has yet to hear of. */
  private final Set<ApplicationId> applications = ConcurrentHashMap.newKeySet();
  /** False asks tend to renew the leases and look for strays at once, ahead of the interval. */
  private volatile boolean inStep;
  // Only tend uses these two.
  private boolean knowsRecovered;
  private long lastRenewal;

  private static final class Lease {
    final Container container;
    /** Empty until the mount has answered. */
    final List<Grant> grants;

    Lease(Container container, List<Grant> grants) {
      this.container = container;
      this.grants = grants;
    }
  }

  Leases(Node node, Mount mount, UnaryOperator<String> readerOf, Counters counters) {
    this.node = node;
    this.mount = mount;
    this.readerOf = readerOf;
    this.counters = counters;
  }

  static byte[] serialize(Credentials tokens) throws IOException {
    ByteArrayOutputStream bytes = new ByteArrayOutputStream();
    tokens.writeTokenStorageToStream(new DataOutputStream(bytes));
    return bytes.toByteArray();
  }

  /** Returns the mount's answer for each resource. The caller must then hold or abandon the lease. */
  JsonNode take(Container container, List<Candidate> resources) throws Fallback, IOException {
    hold(container, Collections.emptyList());
    ObjectNode body = terms(container).put("best_effort", true).put("writable", true);
    ArrayNode list = body.putArray("resources");
    for (Candidate resource : resources) {
      LocalResourceRequest request = resource.request;
      URI uri = request.getPath().toUri();
      ObjectNode element = list.addObject()
          .put("url", uri.getScheme() + "://" + Objects.toString(uri.getRawAuthority(), "") + uri.getRawPath())
          .put("type", request.getType().name())
          .put("visibility", request.getVisibility().name())
          .put("timestamp", request.getTimestamp());
      if (request.getType() == LocalResourceType.PATTERN && request.getPattern() != null) {
        element.put("pattern", request.getPattern());
      }
    }
    return mount.call("PUT", route(container.getContainerId()), body).path("resources");
  }

  void hold(Container container, List<Grant> grants) {
    mayHaveLease.add(container.getContainerId());
    // On a node without a mount the set would only grow.
    if (mount.isUp() || !grants.isEmpty()) {
      applications.add(Node.applicationOf(container.getContainerId()));
    }
    if (held.put(container.getContainerId().toString(), new Lease(container, grants)) == null) {
      counters.leases.incr();
    }
  }

  /** Holds the lease of a recovered container, and has it renewed soon. */
  void adopt(Container container, List<Grant> grants) {
    hold(container, grants);
    inStep = false;
  }

  boolean isHeldBy(String containerId) {
    return held.containsKey(containerId);
  }

  /** Runs on the dispatcher. The release also ends a request that still waits for the mount. */
  void end(Container container) {
    forget(container);
    if (mayHaveLease.remove(container.getContainerId())) {
      releaseSoon(container.getContainerId());
    }
  }

  /** Gives up a lease that is of no use. The request for it may have reached the mount after the release by end. */
  void abandon(Container container) {
    boolean over = !node.isLive(container.getContainerId());
    if (over) {
      mayHaveLease.remove(container.getContainerId());
    }
    if (forget(container) || over) {
      releaseSoon(container.getContainerId());
    }
  }

  /** Waits a little for the releases of containers that ended with the NodeManager. Running ones keep their leases. */
  void finishReleases() {
    releases.shutdown();
    try {
      releases.awaitTermination(STOP_SECONDS, TimeUnit.SECONDS);
    } catch (InterruptedException e) {
      Thread.currentThread().interrupt();
    }
  }

  /** Runs every second, on one thread at a time. */
  void tend() {
    if (!mount.isUp()) {
      inStep = false;
      return;
    }
    if (!node.hasRecovered()) {
      return;
    }
    if (!knowsRecovered) {
      knowsRecovered = true;
      applications.addAll(node.applications());
    }
    try {
      if (!inStep || Time.monotonicNow() - lastRenewal >= RENEW_MILLIS) {
        inStep = true;
        lastRenewal = Time.monotonicNow();
        held.values().forEach(this::renew);
        releaseStrays();
        findApplications();
      }
      endApplications();
    } catch (Fallback e) {
      LOG.warn("yarnfs could not release ended containers and applications, and will try again: {}",
          Json.quote(e.getMessage()));
    }
  }

  private void renew(Lease lease) {
    ContainerId id = lease.container.getContainerId();
    if (lease.grants.isEmpty() || !node.isLive(id)) {
      return;
    }
    try {
      ObjectNode body = terms(lease.container);
      ArrayNode ids = body.putArray("renew");
      lease.grants.forEach(grant -> ids.add(grant.id));
      mount.call("PUT", route(id), body);
    } catch (Fallback | IOException e) {
      LOG.warn("yarnfs could not renew the lease of {}: {}", id, Json.quote(String.valueOf(e.getMessage())));
    }
  }

  /** Finds the leases that outlived a failed release, a renewal that crossed a release, or an earlier NodeManager. */
  private void releaseStrays() throws Fallback {
    for (JsonNode lease : mount.call("GET", "/leases", null)) {
      ContainerId id = containerOf(lease.path("id").asText());
      if (id == null) {
        continue;
      }
      mayHaveLease.add(id);
      if (!node.isLive(id)) {
        mayHaveLease.remove(id);
        applications.add(Node.applicationOf(id));
        releaseSoon(id);
      }
    }
  }

  /** Finds the applications of an earlier NodeManager's leases. They may have ended meanwhile, and have layers. */
  private void findApplications() throws Fallback {
    for (JsonNode app : mount.call("GET", "/apps", null)) {
      ContainerId id = containerOf(app.path("last_lease").asText());
      if (id != null) {
        applications.add(Node.applicationOf(id));
      }
    }
  }

  /** Returns null for a lease that is not this NodeManager's. */
  private ContainerId containerOf(String lease) {
    if (!lease.endsWith(node.leaseSuffix())) {
      return null;
    }
    try {
      return ContainerId.fromString(lease.substring(0, lease.length() - node.leaseSuffix().length()));
    } catch (IllegalArgumentException e) {
      return null;
    }
  }

  private void endApplications() throws Fallback {
    for (ApplicationId app : applications) {
      if (!node.isLive(app)) {
        mount.call("DELETE", "/apps/" + app, null);
        applications.remove(app);
      }
    }
  }

  private boolean forget(Container container) {
    boolean known = held.remove(container.getContainerId().toString()) != null;
    if (known) {
      counters.leases.decr();
    }
    return known;
  }

  private void releaseSoon(ContainerId id) {
    try {
      releases.execute(() -> release(id));
    } catch (RejectedExecutionException e) {
      inStep = false;
    }
  }

  private void release(ContainerId id) {
    try {
      JsonNode failures = mount.call("DELETE", route(id), null).path("failures");
      if (failures.size() > 0) {
        counters.failedReads.incr();
        LOG.warn("yarnfs failed reads of container={} first={}", id, Json.quote(failures.path(0).asText()));
      }
    } catch (Fallback e) {
      LOG.debug("yarnfs will release the lease of {} later", id, e);
    }
  }

  private String route(ContainerId id) {
    return "/leases/" + id + node.leaseSuffix();
  }

  /** What every request about a lease repeats. */
  private ObjectNode terms(Container container) throws IOException {
    ObjectNode body = Json.object().put("user", container.getUser()).put("reader", readerOf.apply(container.getUser()))
        .put("app", Node.applicationOf(container.getContainerId()).toString());
    node.logDirs(container.getContainerId()).stream().limit(MAX_LOG_DIRS).forEach(body.putArray("log_dirs")::add);
    Credentials tokens = node.sourceTokens(container);
    return tokens.numberOfTokens() == 0 ? body : body.put("tokens", serialize(tokens));
  }
}
