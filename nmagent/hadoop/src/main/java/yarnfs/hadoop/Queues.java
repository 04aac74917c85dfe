package yarnfs.hadoop;

import java.io.IOException;
import java.util.Collections;
import java.util.Map;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Future;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.TimeoutException;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.fs.CommonConfigurationKeysPublic;
import org.apache.hadoop.yarn.api.ApplicationClientProtocol;
import org.apache.hadoop.yarn.api.protocolrecords.GetApplicationReportRequest;
import org.apache.hadoop.yarn.api.records.ApplicationId;
import org.apache.hadoop.yarn.client.ClientRMProxy;
import org.apache.hadoop.yarn.conf.YarnConfiguration;
import org.apache.hadoop.yarn.exceptions.YarnException;
import org.apache.hadoop.yarn.server.nodemanager.containermanager.container.Container;
import org.apache.hadoop.yarn.util.LRUCacheHashMap;

/**
 * Applies the rules about queues. Nothing tells a NodeManager an application's queue, so while there are such rules
 * it asks the ResourceManager, once for each application. A later move to another queue goes unnoticed.
 */
class Queues {
  private static final int MAX_REMEMBERED = 4096;
  private static final int THREADS = 4;
  private static final int CONNECT_MILLIS = 5000;
  private static final int RETRY_MILLIS = 500;

  private final Configuration conf;
  private final ExecutorService askers = Threads.queued("yarnfs queue lookup", THREADS);
  private final Map<ApplicationId, Future<String>> known =
      Collections.synchronizedMap(new LRUCacheHashMap<>(MAX_REMEMBERED, true));
  private ApplicationClientProtocol resourceManager;

  Queues(Configuration conf) {
    this.conf = conf;
  }

  /** Returns if the container's queue may use the mount. It may block, up to the answer timeout. */
  void check(Container container, Settings settings) throws Fallback {
    if (!settings.dependsOnQueue()) {
      return;
    }
    ApplicationId app = Node.applicationOf(container.getContainerId());
    Future<String> answer = known.computeIfAbsent(app, id -> askers.submit(() -> ask(id)));
    try {
      String queue = answer.get(settings.answerMillis, TimeUnit.MILLISECONDS);
      if (!settings.admitsQueue(queue)) {
        throw new Fallback(Reason.QUEUE, queue);
      }
    } catch (ExecutionException e) {
      known.remove(app, answer);
      throw new Fallback(Reason.QUEUE_UNKNOWN, "asking the ResourceManager: " + e.getCause());
    } catch (TimeoutException | InterruptedException e) {
      throw new Fallback(Reason.QUEUE_UNKNOWN, "the ResourceManager has not answered within " + Settings.PREFIX
          + "answer-timeout");
    }
  }

  /** A report names the queue even to a caller who may not view the application. */
  String ask(ApplicationId app) throws IOException, YarnException {
    return resourceManager().getApplicationReport(GetApplicationReportRequest.newInstance(app))
        .getApplicationReport().getQueue();
  }

  private synchronized ApplicationClientProtocol resourceManager() throws IOException {
    if (resourceManager == null) {
      // By default a client tries for a quarter of an hour.
      Configuration impatient = new YarnConfiguration(conf);
      impatient.setInt(YarnConfiguration.RESOURCEMANAGER_CONNECT_MAX_WAIT_MS, CONNECT_MILLIS);
      impatient.setInt(YarnConfiguration.RESOURCEMANAGER_CONNECT_RETRY_INTERVAL_MS, RETRY_MILLIS);
      impatient.setInt(CommonConfigurationKeysPublic.IPC_CLIENT_CONNECT_MAX_RETRIES_KEY, 0);
      resourceManager = ClientRMProxy.createRMProxy(impatient, ApplicationClientProtocol.class);
    }
    return resourceManager;
  }
}
