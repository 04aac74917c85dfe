package yarnfs.hadoop;

import java.io.File;
import java.lang.reflect.Field;
import java.nio.charset.StandardCharsets;
import java.nio.file.Paths;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.Set;
import java.util.UUID;
import java.util.stream.Collectors;
import org.apache.commons.lang3.reflect.FieldUtils;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.security.Credentials;
import org.apache.hadoop.service.Service;
import org.apache.hadoop.util.VersionInfo;
import org.apache.hadoop.yarn.api.records.ApplicationId;
import org.apache.hadoop.yarn.api.records.ContainerId;
import org.apache.hadoop.yarn.conf.YarnConfiguration;
import org.apache.hadoop.yarn.event.Dispatcher;
import org.apache.hadoop.yarn.event.Event;
import org.apache.hadoop.yarn.server.nodemanager.ContainerStateTransitionListener;
import org.apache.hadoop.yarn.server.nodemanager.Context;
import org.apache.hadoop.yarn.server.nodemanager.LocalDirsHandlerService;
import org.apache.hadoop.yarn.server.nodemanager.NodeManager;
import org.apache.hadoop.yarn.server.nodemanager.containermanager.ContainerManagerImpl;
import org.apache.hadoop.yarn.server.nodemanager.containermanager.application.Application;
import org.apache.hadoop.yarn.server.nodemanager.containermanager.application.ApplicationState;
import org.apache.hadoop.yarn.server.nodemanager.containermanager.container.Container;
import org.apache.hadoop.yarn.server.nodemanager.containermanager.container.ContainerState;
import org.apache.hadoop.yarn.server.nodemanager.containermanager.localizer.ResourceLocalizationService;

/** The NodeManager, as far as the plug-in needs it. */
class Node {
  /** A file in an encryption zone needs the KMS's token too. */
  private static final List<String> SOURCE_TOKENS = Arrays.asList("HDFS_DELEGATION_TOKEN", "kms-dt");
  /** Hadoop 3.3 has no getter for it. */
  private static final Field DISPATCHER = FieldUtils.getDeclaredField(ContainerManagerImpl.class, "dispatcher", true);

  private final Context context;
  private final String leaseSuffix;

  Node(Context context) {
    // A container whose answer cannot be posted would wait for ever.
    if (DISPATCHER == null || !Dispatcher.class.isAssignableFrom(DISPATCHER.getType())) {
      throw new IllegalStateException("Hadoop " + VersionInfo.getVersion() + " has no ContainerManagerImpl.dispatcher");
    }
    this.context = context;
    // A NodeManager that recovers has a fixed port. One that has none still has local dirs of its own.
    String address = context.getConf().getTrimmed(YarnConfiguration.NM_ADDRESS, YarnConfiguration.DEFAULT_NM_ADDRESS);
    String identity = address.endsWith(":0") ? context.getConf().get(YarnConfiguration.NM_LOCAL_DIRS, "") : address;
    leaseSuffix = ".nm-" + UUID.nameUUIDFromBytes(identity.getBytes(StandardCharsets.UTF_8)).toString().substring(0, 8);
  }

  static ApplicationId applicationOf(ContainerId container) {
    return container.getApplicationAttemptId().getApplicationId();
  }

  Configuration conf() {
    return context.getConf();
  }

  /** Tells this NodeManager's leases from those of another on the same mount, and outlasts a restart. */
  String leaseSuffix() {
    return leaseSuffix;
  }

  void listen(ContainerStateTransitionListener listener) {
    ((NodeManager.DefaultContainerStateListener) context.getContainerStateTransitionListener()).addListener(listener);
  }

  void post(Event<?> event) {
    try {
      ((Dispatcher) DISPATCHER.get(context.getContainerManager())).getEventHandler().handle(event);
    } catch (IllegalAccessException e) {
      throw new IllegalStateException(e);
    }
  }

  /** Until this holds, a container that seems unknown may yet be recovered. */
  boolean hasRecovered() {
    ContainerManagerImpl manager = (ContainerManagerImpl) context.getContainerManager();
    return manager != null && manager.isInState(Service.STATE.STARTED);
  }

  boolean isLive(ContainerId id) {
    Container container = context.getContainers().get(id);
    return container != null && container.getContainerState() != ContainerState.DONE;
  }

  boolean isLive(ApplicationId id) {
    Application app = context.getApplications().get(id);
    return app != null && app.getApplicationState() != ApplicationState.APPLICATION_RESOURCES_CLEANINGUP
        && app.getApplicationState() != ApplicationState.FINISHED;
  }

  Set<ApplicationId> applications() {
    return context.getApplications().keySet();
  }

  /** The nmPrivate folders. A full disk's can only be read. */
  List<File> privateDirs(boolean toWrite) {
    LocalDirsHandlerService disks = context.getLocalDirsHandler();
    return (toWrite ? disks.getLocalDirs() : disks.getLocalDirsForRead()).stream()
        .map(dir -> new File(dir, ResourceLocalizationService.NM_PRIVATE_DIR)).collect(Collectors.toList());
  }

  /** YARN chooses one of these at launch. */
  List<String> logDirs(ContainerId id) {
    List<String> dirs = new ArrayList<>();
    for (String root : context.getLocalDirsHandler().getLogDirs()) {
      dirs.add(Paths.get(root, applicationOf(id).toString(), id.toString()).toAbsolutePath().toString());
    }
    return dirs;
  }

  /**
   * The container's HDFS and KMS tokens. Those that the ResourceManager sends to a long-running application replace
   * them.
   */
  Credentials sourceTokens(Container container) {
    Credentials renewed = context.getSystemCredentialsForApps().get(applicationOf(container.getContainerId()));
    Credentials tokens = new Credentials();
    for (Credentials source : Arrays.asList(container.getCredentials(), renewed)) {
      if (source != null) {
        source.getAllTokens().stream().filter(token -> SOURCE_TOKENS.contains(token.getKind().toString()))
            .forEach(token -> tokens.addToken(token.getService(), token));
      }
    }
    return tokens;
  }
}
