import static java.nio.charset.StandardCharsets.UTF_8;

import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.ObjectMapper;
import com.fasterxml.jackson.databind.node.ObjectNode;
import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.nio.ByteBuffer;
import java.security.PrivilegedExceptionAction;
import java.util.*;
import java.util.concurrent.Callable;
import java.util.concurrent.TimeUnit;
import org.apache.hadoop.fs.FileStatus;
import org.apache.hadoop.fs.FileSystem;
import org.apache.hadoop.fs.Path;
import org.apache.hadoop.io.DataOutputBuffer;
import org.apache.hadoop.security.Credentials;
import org.apache.hadoop.security.UserGroupInformation;
import org.apache.hadoop.util.StringUtils;
import org.apache.hadoop.yarn.api.protocolrecords.AllocateResponse;
import org.apache.hadoop.yarn.api.records.*;
import org.apache.hadoop.yarn.client.api.*;
import org.apache.hadoop.yarn.conf.YarnConfiguration;

/**
 * Submits applications and is their unmanaged master, so that tests can start containers on the node
 * of their choice. Answers each line of JSON on its input with one line; internal/testing/hadooptest is the client.
 *
 * <pre>cluster DIR java Master</pre>
 */
public class Master {
  private static final ObjectMapper JSON = new ObjectMapper();
  private static final YarnConfiguration CONF = new YarnConfiguration();
  private static final Map<String, Master> APPS = new HashMap<>();
  private static final Resource SIZE = Resource.newInstance(128, 1);

  private final UserGroupInformation user;
  private final AMRMClient<AMRMClient.ContainerRequest> scheduler = AMRMClient.createAMRMClient();
  private final NMClient nodes = NMClient.createNMClient();
  private final Credentials tokens = new Credentials();
  private final List<Container> unused = new ArrayList<>();
  private final Map<String, ContainerStatus> ended = new HashMap<>();

  private Master(UserGroupInformation user) {
    this.user = user;
  }

  public static void main(String[] args) throws Exception {
    CONF.setInt(YarnConfiguration.YARN_CLIENT_APPLICATION_CLIENT_PROTOCOL_POLL_INTERVAL_MS, 10);
    BufferedReader in = new BufferedReader(new InputStreamReader(System.in, UTF_8));
    for (String line; (line = in.readLine()) != null; ) {
      JsonNode request = JSON.readTree(line);
      ObjectNode reply = JSON.createObjectNode();
      try {
        Master app = request.has("App") ? APPS.get(request.get("App").asText()) : new Master(login(request.get("User").asText()));
        reply.putPOJO("Result", app.user.doAs((PrivilegedExceptionAction<?>) () -> app.answer(request)));
      } catch (Exception e) {
        reply.put("Error", StringUtils.stringifyException(e));
      }
      System.out.println(JSON.writeValueAsString(reply));
    }
    System.exit(0);
  }

  private static UserGroupInformation login(String name) throws Exception {
    if (!UserGroupInformation.isSecurityEnabled()) {
      return UserGroupInformation.createRemoteUser(name);
    }
    // The ResourceManager gives a master's token only to a caller whose name has no realm.
    return UserGroupInformation.createProxyUser(name, UserGroupInformation.getLoginUser());
  }

  private Object answer(JsonNode request) throws Exception {
    String container = request.path("Container").asText();
    switch (request.get("Verb").asText()) {
      case "submit":
        return submit(request.get("Queue").asText());
      case "start":
        return start(request.get("Web").asText(), request.get("Launch"));
      case "ending":
        return ending(container);
      case "kill":
        scheduler.releaseAssignedContainer(ContainerId.fromString(container));
        return ending(container);
      case "finish":
        scheduler.unregisterApplicationMaster(FinalApplicationStatus.SUCCEEDED, "", "");
        scheduler.stop();
        return null;
      default:
        throw new IllegalArgumentException(request.toString());
    }
  }

  private String submit(String queue) throws Exception {
    ApplicationId id;
    try (YarnClient yarn = YarnClient.createYarnClient()) {
      yarn.init(CONF);
      yarn.start();
      ApplicationSubmissionContext app = yarn.createApplication().getApplicationSubmissionContext();
      app.setUnmanagedAM(true);
      app.setQueue(queue);
      app.setAMContainerSpec(ContainerLaunchContext.newInstance(null, null, null, null, null, null));
      id = yarn.submitApplication(app);
      await("launch", () -> yarn.getApplicationAttempts(id).stream()
          .filter(attempt -> attempt.getYarnApplicationAttemptState() == YarnApplicationAttemptState.LAUNCHED).findAny());
      user.addToken(yarn.getAMRMToken(id));
    }
    FileSystem.get(CONF).addDelegationTokens("hdfs", tokens);
    NMTokenCache nodeTokens = new NMTokenCache();
    scheduler.setNMTokenCache(nodeTokens);
    scheduler.init(CONF);
    scheduler.start();
    scheduler.registerApplicationMaster("", 0, "");
    nodes.setNMTokenCache(nodeTokens);
    nodes.init(CONF);
    nodes.start();
    APPS.put(id.toString(), this);
    return id.toString();
  }

  private String start(String web, JsonNode launch) throws Exception {
    Map<String, LocalResource> resources = new HashMap<>();
    for (JsonNode resource : launch.get("Resources")) {
      Path source = new Path(resource.get("URL").asText());
      FileStatus status = source.getFileSystem(CONF).getFileStatus(source);
      boolean declared = resource.get("Timestamp").asLong() != 0;
      resources.put(resource.get("Link").asText(), LocalResource.newInstance(URL.fromPath(status.getPath()),
          LocalResourceType.valueOf(resource.get("Type").asText()), LocalResourceVisibility.valueOf(resource.get("Visibility").asText()),
          declared ? resource.get("Size").asLong() : status.getLen(),
          declared ? resource.get("Timestamp").asLong() : status.getModificationTime()));
    }
    Map<String, String> env = new HashMap<>();
    launch.get("Env").fields().forEachRemaining(pair -> env.put(pair.getKey(), pair.getValue().asText()));
    env.put("SCRIPT", Base64.getEncoder().encodeToString(launch.get("Script").asText().getBytes(UTF_8)));
    String command = "bash <(echo \\$SCRIPT | base64 -d) ><LOG_DIR>/stdout 2><LOG_DIR>/stderr";
    DataOutputBuffer credentials = new DataOutputBuffer();
    tokens.writeTokenStorageToStream(credentials);

    Container container = allocate(web);
    nodes.startContainer(container, ContainerLaunchContext.newInstance(resources, env, Collections.singletonList(command),
        null, ByteBuffer.wrap(credentials.getData(), 0, credentials.getLength()), null));
    return container.getId().toString();
  }

  /** All nodes have one host name, so no request can name one. Containers on the others are kept for later. */
  private Container allocate(String web) throws Exception {
    Container found = await("container on " + web, () -> {
      Optional<Container> there = unused.stream().filter(c -> port(c.getNodeHttpAddress()).equals(port(web))).findAny();
      if (!there.isPresent()) {
        AMRMClient.ContainerRequest ask = new AMRMClient.ContainerRequest(SIZE, null, null, Priority.newInstance(0));
        int before = unused.size();
        scheduler.addContainerRequest(ask);
        scheduler.addContainerRequest(ask);
        await("containers", () -> Optional.of(heartbeat()).filter(count -> count >= before + 2));
        scheduler.removeContainerRequest(ask);
        scheduler.removeContainerRequest(ask);
      }
      return there;
    });
    unused.remove(found);
    return found;
  }

  private static String port(String address) {
    return address.substring(address.lastIndexOf(':'));
  }

  /** Returns the number of unused containers. */
  private int heartbeat() throws Exception {
    AllocateResponse news = scheduler.allocate(0);
    unused.addAll(news.getAllocatedContainers());
    news.getCompletedContainersStatuses().forEach(status -> ended.putIfAbsent(status.getContainerId().toString(), status));
    return unused.size();
  }

  private JsonNode ending(String container) throws Exception {
    heartbeat();
    ObjectNode ending = JSON.createObjectNode();
    ContainerStatus status = ended.get(container);
    if (status != null) {
      ending.put("Ended", true).put("ExitCode", status.getExitStatus()).put("Diagnostics", status.getDiagnostics());
    }
    return ending;
  }

  private static <T> T await(String what, Callable<Optional<T>> look) throws Exception {
    for (long start = System.nanoTime(); System.nanoTime() - start < TimeUnit.MINUTES.toNanos(2); Thread.sleep(10)) {
      Optional<T> found = look.call();
      if (found.isPresent()) {
        return found.get();
      }
    }
    throw new IllegalStateException("no " + what);
  }
}
