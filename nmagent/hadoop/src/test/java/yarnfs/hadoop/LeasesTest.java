package yarnfs.hadoop;

import static org.junit.Assert.assertEquals;
import static org.junit.Assert.assertFalse;

import java.io.ByteArrayInputStream;
import java.io.DataInputStream;
import java.nio.charset.StandardCharsets;
import java.util.Arrays;
import java.util.Collections;
import java.util.HashSet;
import java.util.Set;
import java.util.stream.Collectors;
import org.apache.hadoop.io.Text;
import org.apache.hadoop.security.Credentials;
import org.apache.hadoop.security.token.Token;
import org.apache.hadoop.yarn.server.nodemanager.containermanager.container.Container;
import org.junit.Test;

/** A lease lasts as long as its container, whatever restarts. */
public class LeasesTest extends NodeTestBase {
  @Test
  public void endsWithTheContainerAndTheApplication() throws Exception {
    startNode();
    Container container = yarn.start(TestNode.launch("a"));
    expectLinks("{a=/mnt/a}", container);
    yarn.kill(container);
    TestNode.await("the release", mount.leases::isEmpty);

    String end = "DELETE /apps/application_1_0001";
    assertFalse(mount.requests.contains(end));
    yarn.liveApplications.clear();
    TestNode.await("the application's end", () -> mount.requests.contains(end));
    assertEquals(0, yarn.plugin.counters().leases.value());
  }

  @Test
  public void releasesALeaseThatArrivesAfterAKill() throws Exception {
    mount.holdsLeases = true;
    startNode();
    yarn.recovered = false; // so that no sweep does it
    Container container = yarn.start(TestNode.launch("a"));
    String route = " /leases/" + yarn.leaseOf(container);
    TestNode.await("the request", () -> mount.requests.contains("PUT" + route));
    yarn.kill(container);
    TestNode.await("the first release", () -> mount.requests.contains("DELETE" + route));
    mount.holdsLeases = false;
    TestNode.await("the second release",
        () -> Collections.frequency(mount.requests, "DELETE" + route) == 2 && mount.leases.isEmpty());
    assertEquals("[]", yarn.downloads.toString());
  }

  @Test
  public void recoversWithoutTheMountAndAgainstTheSettings() throws Exception {
    startNode();
    Container old = yarn.start(TestNode.launch("a", "refused"));
    expectLinks("{a=/mnt/a, refused=/yarn/refused}", old);
    mount.close();

    startNode("mode=off");
    Container container = yarn.recover(old);
    expectLinks("{a=/mnt/a, refused=/yarn/refused}", container);

    mount = new FakeMount(socket);
    TestNode.await("the renewal", () -> !mount.leases.isEmpty());
    assertEquals("[7]", mount.leases.get(yarn.leaseOf(container)).get("renew").toString());
  }

  @Test
  public void recoversWhatYarnDownloadedFromYarn() throws Exception {
    startNode("mode=off");
    Container old = yarn.start(TestNode.launch("a"));
    expectLinks("{a=/yarn/a}", old);
    startNode();
    expectLinks("{a=/yarn/a}", yarn.recover(old));
  }

  @Test
  public void forgetsTheGrantsOfAContainerThatStartsOver() throws Exception {
    startNode();
    expectLinks("{a=/mnt/a}", yarn.start(TestNode.launch("a")));
    startNode("mode=off");
    Container again = yarn.start(TestNode.launch("a"));
    expectLinks("{a=/yarn/a}", again);
    startNode();
    expectLinks("{a=/yarn/a}", yarn.recover(again));
  }

  @Test
  public void sweepsOnlyItsOwnDeadLeases() throws Exception {
    mount.frozen = true;
    startNode("mode=off");
    String stray = TestNode.id(9) + yarn.node.leaseSuffix();
    Container running = yarn.start(TestNode.launch("a"));
    Set<String> kept = new HashSet<>(Arrays.asList(yarn.leaseOf(running), TestNode.id(9) + ".nm-00000000",
        "job" + yarn.node.leaseSuffix()));
    kept.forEach(id -> mount.leases.put(id, Json.object()));
    mount.leases.put(stray, Json.object());
    mount.frozen = false;

    TestNode.await("the sweep", () -> !mount.leases.containsKey(stray));
    yarn.plugin.stop();
    assertEquals(kept, mount.leases.keySet());
  }

  @Test
  public void sweepsNothingBeforeRecovery() throws Exception {
    startNode();
    yarn.plugin.stop();
    yarn.recovered = false;
    Counters counters = new Counters();
    Mount client = new Mount(socket.getPath(), () -> new Settings(Collections.emptyMap(), ""), counters);
    counters.mountUp.set(1);
    Leases leases = new Leases(yarn.node, client, user -> user, counters);
    mount.leases.put(TestNode.id(9) + yarn.node.leaseSuffix(), Json.object());
    leases.tend();
    leases.finishReleases();
    assertEquals(1, mount.leases.size());
  }

  @Test
  public void sendsOnlyTheNewestHdfsAndKmsTokens() throws Exception {
    startNode();
    Credentials own = new Credentials();
    add(own, "HDFS_DELEGATION_TOKEN", "nn1", "old");
    add(own, "HDFS_DELEGATION_TOKEN", "nn2", "kept");
    add(own, "kms-dt", "kms://http@kms:9600/kms", "key");
    add(own, "YARN_AM_RM_TOKEN", "rm", "other");
    own.addSecretKey(new Text("password"), new byte[1]);
    Credentials renewed = new Credentials();
    add(renewed, "HDFS_DELEGATION_TOKEN", "nn1", "new");
    yarn.context.setSystemCrendentialsForApps(Collections.singletonMap(Node.applicationOf(TestNode.id(1)), renewed));
    Container container = yarn.start(TestNode.launch("a"), own);
    TestNode.links(container);

    Credentials sent = new Credentials();
    byte[] file = mount.leases.get(yarn.leaseOf(container)).get("tokens").binaryValue();
    sent.readTokenStorageStream(new DataInputStream(new ByteArrayInputStream(file)));
    assertEquals("kept key new", sent.getAllTokens().stream()
        .map(token -> new String(token.getIdentifier(), StandardCharsets.UTF_8)).sorted()
        .collect(Collectors.joining(" ")));
    assertEquals(0, sent.numberOfSecretKeys());
  }

  private static void add(Credentials to, String kind, String service, String id) {
    to.addToken(new Text(id),
        new Token<>(id.getBytes(StandardCharsets.UTF_8), null, new Text(kind), new Text(service)));
  }
}
