package yarnfs.hadoop;

import java.util.ArrayList;
import java.util.Arrays;
import java.util.EnumMap;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.function.Predicate;
import org.apache.hadoop.yarn.api.records.LocalResource;
import org.apache.hadoop.yarn.api.records.LocalResourceType;
import org.apache.hadoop.yarn.server.nodemanager.containermanager.container.Container;
import org.apache.hadoop.yarn.server.nodemanager.containermanager.localizer.LocalResourceRequest;

/** Divides a container's resources between the mount and YARN, by the rules that need no I/O. */
final class Selection {
  private static final List<String> NO = Arrays.asList("false", "0", "no", "off");

  private final List<Candidate> taken = new ArrayList<>();
  private final Map<Reason, List<Candidate>> left = new EnumMap<>(Reason.class);

  Selection(Container container, Settings settings, Predicate<String> servesScheme) {
    Reason forAll = against(container, settings);
    for (Candidate resource : Candidate.of(container)) {
      Reason reason = forAll != null ? forAll : against(resource, settings, servesScheme);
      (reason == null ? taken : left.computeIfAbsent(reason, r -> new ArrayList<>())).add(resource);
    }
  }

  List<Candidate> taken() {
    return taken;
  }

  Map<Reason, List<Candidate>> left() {
    return left;
  }

  private static Reason against(Container container, Settings settings) {
    Map<String, String> environment = container.getLaunchContext().getEnvironment();
    String runtime = environment.getOrDefault("YARN_CONTAINER_RUNTIME_TYPE", settings.defaultRuntime);
    if (settings.mode == Settings.Mode.OFF) {
      return Reason.OFF;
    }
    if (!settings.admitsUser(container.getUser())) {
      return Reason.USER;
    }
    if (NO.contains(environment.getOrDefault("YARNFS_LAZY", "").trim().toLowerCase(Locale.ROOT))) {
      return Reason.OPT_OUT;
    }
    // Docker, runc and any runtime that is plugged in may hide the mount.
    return runtime.isEmpty() || "default".equals(runtime) ? null : Reason.DOCKER;
  }

  private static Reason against(Candidate resource, Settings settings, Predicate<String> servesScheme) {
    for (Map.Entry<String, LocalResource> link : resource.links.entrySet()) {
      if (settings.excludedLinks.contains(link.getKey())) {
        return Reason.LINK;
      }
      // For these two the NodeManager itself would read the mount, without the reader's rights or a time limit.
      if (link.getKey().contains("*")) {
        return Reason.WILDCARD;
      }
      if (link.getValue().getShouldBeUploadedToSharedCache()) {
        return Reason.SHARED_CACHE;
      }
      if (link.getValue().getVisibility() != resource.request.getVisibility()) {
        return Reason.UNSUPPORTED;
      }
    }
    if (resource.size() < settings.minSize) {
      return Reason.SMALL;
    }
    String scheme = resource.request.getPath().toUri().getScheme();
    return servesScheme.test(scheme) && meansTheSame(resource.request) ? null : Reason.UNSUPPORTED;
  }

  /** To the mount a time of 0 is any time, a name of "*" is each child, and an empty pattern is every member. */
  private static boolean meansTheSame(LocalResourceRequest request) {
    String pattern = request.getType() == LocalResourceType.PATTERN ? request.getPattern() : null;
    return request.getTimestamp() > 0
        && !"*".equals(request.getPath().getName())
        // Java and RE2 read some character classes differently.
        && (pattern == null || !pattern.isEmpty() && !pattern.contains("["));
  }
}
