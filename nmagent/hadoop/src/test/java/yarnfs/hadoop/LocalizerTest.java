package yarnfs.hadoop;

import static org.junit.Assert.assertEquals;
import static org.junit.Assert.assertFalse;
import static org.junit.Assert.assertThrows;
import static org.junit.Assert.assertTrue;

import com.fasterxml.jackson.databind.JsonNode;
import java.util.Arrays;
import java.util.Collections;
import java.util.Map;
import java.util.TreeSet;
import java.util.concurrent.TimeUnit;
import org.apache.hadoop.yarn.api.records.ContainerLaunchContext;
import org.apache.hadoop.yarn.api.records.LocalResource;
import org.apache.hadoop.yarn.api.records.LocalResourceType;
import org.apache.hadoop.yarn.api.records.LocalResourceVisibility;
import org.apache.hadoop.yarn.api.records.impl.pb.ContainerLaunchContextPBImpl;
import org.apache.hadoop.yarn.server.nodemanager.containermanager.container.Container;
import org.apache.http.HttpStatus;
import org.junit.Test;

/** Which resources a container gets from the mount, and which from YARN. */
public class LocalizerTest extends NodeTestBase {
  @Test
  public void servesAllWithoutAnyDownload() throws Exception {
    startNode();
    ContainerLaunchContext launch = TestNode.launch("a b%#.zip");
    launch.getLocalResources().put("again", TestNode.archive("a b%#.zip"));
    Container container = yarn.start(launch);

    expectLinks("{a b%#.zip=/mnt/a b%#.zip, again=/mnt/a b%#.zip}", container);
    assertEquals("[]", yarn.downloads.toString());
    assertEquals(2, launch.getLocalResources().size());
    assertEquals("{'user':'alice','reader':'reader-of-alice','app':'application_1_0001',"
        + "'log_dirs':['/logs/container_1_0001_01_000001'],'best_effort':true,'writable':true,'resources':["
        + "{'url':'hdfs://nn:1/a%20b%25%23.zip','type':'ARCHIVE','visibility':'PRIVATE','timestamp':1234}]}",
        mount.leases.get(yarn.leaseOf(container)).toString().replace('"', '\''));
    expectCount(TestNode.SIZE, "LazyBytes");
  }

  @Test
  public void aRefusalCostsTheOthersNothing() throws Exception {
    startNode();
    expectLinks("{a=/mnt/a, refused=/yarn/refused}", yarn.start(TestNode.launch("a", "refused")));
    expectCount(1, "FallbackRefused");
  }

  @Test
  public void twoResourcesNeverShareAPath() throws Exception {
    startNode();
    Container container = yarn.start(TestNode.launch("x/a", "y/a"));
    assertEquals("[/mnt/a, /yarn/a]", new TreeSet<>(TestNode.links(container).values()).toString());
  }

  @Test
  public void leavesSomeResourcesToYarn() throws Exception {
    startNode("excluded-links=named");
    ContainerLaunchContext launch = TestNode.launch("a", "small", "named", "shared", "timeless", "class", "jar");
    Map<String, LocalResource> resources = launch.getLocalResources();
    resources.get("small").setSize((1 << 20) - 1);
    resources.get("shared").setShouldBeUploadedToSharedCache(true);
    resources.get("timeless").setTimestamp(0);
    resources.get("class").setType(LocalResourceType.PATTERN);
    resources.get("class").setPattern("[a-z&&[^b]]");
    resources.get("jar").setType(LocalResourceType.PATTERN);
    resources.get("jar").setPattern("(?:classes/|lib/).*");
    resources.put("libs/*", TestNode.archive("libs"));
    Container container = yarn.start(launch);

    TestNode.links(container);
    assertEquals("[class, libs, named, shared, small, timeless]", new TreeSet<>(yarn.downloads).toString());
    assertEquals("(?:classes/|lib/).*", mount.leases.get(yarn.leaseOf(container)).findValue("pattern").asText());
    for (String reason : Arrays.asList("Small", "Link", "SharedCache", "Wildcard")) {
      expectCount(1, "Fallback" + reason);
    }
    expectCount(2, "FallbackUnsupported");
  }

  @Test
  public void takesTheSchemesThatTheMountNames() throws Exception {
    mount.schemes = "viewfs, s3a";
    startNode();
    TestNode.await("a health check", () -> yarn.plugin.counters().mountUp.value() == 1);
    ContainerLaunchContext launch = TestNode.launch("viewfs", "s3a", "hdfs");
    launch.getLocalResources().forEach((link, resource) -> resource.getResource().setScheme(link));

    TestNode.links(yarn.start(launch));
    assertEquals("[hdfs]", yarn.downloads.toString());
    expectCount(1, "FallbackUnsupported");
  }

  @Test
  public void blamesAnAbsentMountAndNotTheScheme() throws Exception {
    mount.close();
    startNode();
    ContainerLaunchContext launch = TestNode.launch("viewfs", "hdfs", "file");
    launch.getLocalResources().forEach((link, resource) -> resource.getResource().setScheme(link));

    TestNode.links(yarn.start(launch));
    expectCount(3, "FallbackAbsent");
  }

  @Test
  public void leavesSomeContainersToYarn() throws Exception {
    for (String[] c : new String[][] {
        {"Off", "mode=off", "A", ""},
        {"Off", "mode=broken", "A", ""},
        {"User", "users=bob", "A", ""},
        {"User", "excluded-users=bob, alice", "A", ""},
        {"OptOut", "mode=on", "YARNFS_LAZY", " False"},
        {"Docker", "mode=on", "YARN_CONTAINER_RUNTIME_TYPE", "docker"},
        {"Docker", "mode=on", "YARN_CONTAINER_RUNTIME_TYPE", "runc"}}) {
      startNode(c[1]);
      ContainerLaunchContext launch = TestNode.launch("a");
      launch.getEnvironment().put(c[2], c[3]);
      expectLinks("{a=/yarn/a}", yarn.start(launch));
      expectCount(1, "Fallback" + c[0]);
    }
    assertFalse(mount.requests.stream().anyMatch(request -> request.startsWith("PUT")));
  }

  @Test
  public void asksForTheQueueUntilItIsKnown() throws Exception {
    startNode("excluded-queues=etl");
    expectLinks("{a=/yarn/a}", yarn.start(TestNode.launch("a")));
    expectCount(1, "FallbackQueueUnknown");
    yarn.queue = "root.etl";
    expectLinks("{a=/yarn/a}", yarn.start(TestNode.launch("a")));
    expectLinks("{a=/yarn/a}", yarn.start(TestNode.launch("a")));
    expectCount(2, "FallbackQueue");
    assertEquals(2, yarn.queueLookups.get());
  }

  @Test
  public void observesOnlyRealDownloads() throws Exception {
    startNode("mode=observe");
    expectLinks("{a=/yarn/a, cached=/yarn/cached}", yarn.start(TestNode.launch("a", TestNode.CACHED)));
    expectCount(TestNode.SIZE, "ObservedBytes");
    assertTrue(mount.leases.isEmpty());
  }

  @Test
  public void survivesAnAbsentMount() throws Exception {
    mount.close();
    expectFallback("Absent");
  }

  @Test
  public void survivesAFrozenMount() throws Exception {
    mount.frozen = true;
    expectFallback("Slow", "answer-timeout=100ms");
  }

  @Test
  public void survivesAFrozenMountWithAFullBuffer() throws Exception {
    mount.frozen = true;
    Settings settings = new Settings(Collections.singletonMap("answer-timeout", "100ms"), "");
    Mount client = new Mount(socket.getPath(), () -> settings, new Counters());
    JsonNode large = Json.object().put("tokens", new byte[2 << 20]);
    assertEquals(Reason.SLOW, assertThrows(Fallback.class, () -> client.call("PUT", "/leases/x", large)).reason);
  }

  @Test
  public void survivesALeaseThatTakesTooLong() throws Exception {
    mount.holdsLeases = true;
    expectFallback("Slow", "lease-timeout=100ms");
  }

  @Test
  public void survivesARefusedLease() throws Exception {
    mount.leaseStatus = HttpStatus.SC_SERVICE_UNAVAILABLE;
    mount.leaseAnswer = "draining";
    expectFallback("Refused");
  }

  @Test
  public void survivesNonsense() throws Exception {
    for (String answer : Arrays.asList("", "{}", "{\"resources\":[{}]}",
        "{\"resources\":[{\"id\":1,\"path\":\"x\"}]}")) {
      mount.leaseAnswer = answer;
      expectFallback("Error");
    }
  }

  @Test
  public void survivesItsOwnError() throws Exception {
    startNode();
    ContainerLaunchContext launch = new ContainerLaunchContextPBImpl() {
      @Override
      public Map<String, String> getEnvironment() {
        throw new NoSuchMethodError("another Hadoop");
      }
    };
    launch.setLocalResources(TestNode.launch("a").getLocalResources());
    expectLinks("{a=/yarn/a}", yarn.start(launch));
    expectCount(1, "Errors");
  }

  @Test
  public void repeatsARequestThatARestartCutsOff() throws Exception {
    mount.cuts.set(2);
    startNode();
    expectLinks("{a=/mnt/a}", yarn.start(TestNode.launch("a")));
  }

  @Test
  public void waitsForALiveMountPastTheAnswerTimeout() throws Exception {
    mount.holdsLeases = true;
    Settings settings = new Settings(Collections.singletonMap("answer-timeout", "200ms"), "");
    Threads.timers("thaw", 1).schedule(() -> mount.holdsLeases = false, 700, TimeUnit.MILLISECONDS);
    assertTrue(new Mount(socket.getPath(), () -> settings, new Counters()).call("PUT", "/leases/x", Json.object())
        .has("resources"));
  }

  @Test
  public void leavesLaterResourcesToYarn() throws Exception {
    startNode();
    Container container = yarn.start(TestNode.launch("a"));
    expectLinks("{a=/mnt/a}", container);
    assertEquals(1, container.getResourceSet().addResources(Collections.singletonMap("later", TestNode.archive("a")))
        .get(LocalResourceVisibility.PRIVATE).size());
  }

  private void expectFallback(String reason, String... keys) throws InterruptedException {
    startNode(keys);
    expectLinks("{a=/yarn/a}", yarn.start(TestNode.launch("a")));
    expectCount(1, "Fallback" + reason);
  }
}
