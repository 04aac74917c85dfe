package yarnfs.hadoop;

import java.io.OutputStream;
import java.util.concurrent.ScheduledExecutorService;
import java.util.concurrent.TimeUnit;
import java.util.function.UnaryOperator;
import org.apache.hadoop.fs.Path;
import org.apache.hadoop.yarn.server.nodemanager.ContainerStateTransitionListener;
import org.apache.hadoop.yarn.server.nodemanager.Context;
import org.apache.hadoop.yarn.server.nodemanager.containermanager.container.Container;
import org.apache.hadoop.yarn.server.nodemanager.containermanager.container.ContainerEvent;
import org.apache.hadoop.yarn.server.nodemanager.containermanager.container.ContainerImpl;
import org.apache.hadoop.yarn.server.nodemanager.containermanager.container.ContainerState;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/**
 * What the two executors share. Every call from the NodeManager enters here and is guarded, because an exception on
 * its dispatcher ends it. A plug-in that could not start leaves the executor as it is in stock YARN.
 */
final class Plugin implements ContainerStateTransitionListener {
  private static final Logger LOG = LoggerFactory.getLogger(Plugin.class);

  private final UnaryOperator<String> readerOf;
  private final Counters counters = new Counters();
  private final ScheduledExecutorService timers = Threads.timers("yarnfs timer", 3);
  private Node node;
  private SettingsFile settings;
  private Mount mount;
  private Leases leases;
  private Observer observer;
  private Localizer localizer;
  private volatile boolean ready;

  /** The argument names the Unix user as whom a Hadoop user's containers run. */
  Plugin(UnaryOperator<String> readerOf) {
    this.readerOf = readerOf;
  }

  @Override
  public void init(Context context) {
    guard("start, and leaves all resources to YARN", () -> init(new Node(context), new Queues(context.getConf())));
  }

  void init(Node node, Queues queues) {
    WithholdingResourceSet.checkSupported();
    this.node = node;
    settings = new SettingsFile(node.conf());
    mount = new Mount(settings.socket(), settings::current, counters);
    leases = new Leases(node, mount, readerOf, counters);
    observer = new Observer(queues, counters);
    localizer = new Localizer(node, leases, queues, counters);
    node.listen(this);
    ready = true;
    LOG.info("yarnfs plug-in uses the socket {}; the ids of its leases end in {}", settings.socket(),
        node.leaseSuffix());
  }

  void start() {
    whenReady("start its timers", () -> {
      timers.execute(() -> guard("warm up", Localizer::warmUp));
      everySecond("read its settings", settings::reload);
      everySecond("check the mount", mount::checkHealth);
      everySecond("tend its leases", leases::tend);
    });
    guard("publish its counters", counters::register);
  }

  void stop() {
    whenReady("stop", () -> {
      timers.shutdownNow();
      leases.finishReleases();
    });
  }

  /** Runs on the dispatcher, just before YARN requests the container's resources. */
  void localize(Container container) {
    whenReady("take a container's resources", () -> {
      if (container.isRecovering()) {
        localizer.recover(container);
        return;
      }
      Grant.forget(node, container);
      Settings now = settings.current();
      Selection selection = new Selection(container, now, mount::serves);
      selection.left().forEach((reason, resources) -> counters.leftToYarn(container, resources, reason));
      if (selection.taken().isEmpty()) {
        return;
      }
      if (now.mode == Settings.Mode.OBSERVE) {
        observer.watch(container, selection.taken(), now);
      } else {
        localizer.take(container, selection.taken(), now);
      }
    });
  }

  /** Returns the stream to which YARN should write the launch script of the container that logs to logDir. */
  OutputStream launchScript(OutputStream out, Path logDir) {
    return ready && leases.isHeldBy(logDir.getName()) ? new LaunchScript(out, logDir) : out;
  }

  @Override
  public void preTransition(ContainerImpl container, ContainerState before, ContainerEvent event) {
  }

  @Override
  public void postTransition(ContainerImpl container, ContainerState before, ContainerState after,
      ContainerEvent event) {
    whenReady("follow a container", () -> {
      if (before == ContainerState.LOCALIZING) {
        observer.progress(container, event, after);
      }
      // DONE is the only state that every container reaches.
      if (after == ContainerState.DONE) {
        leases.end(container);
      }
    });
  }

  Counters counters() {
    return counters;
  }

  private void everySecond(String what, Runnable work) {
    timers.scheduleWithFixedDelay(() -> guard(what, work), 0, 1, TimeUnit.SECONDS);
  }

  private void whenReady(String what, Runnable work) {
    if (ready) {
      guard(what, work);
    }
  }

  private void guard(String what, Runnable work) {
    try {
      work.run();
    } catch (Throwable e) {
      counters.errors.incr();
      LOG.error("yarnfs failed to {}", what, e);
    }
  }
}
