package yarnfs.hadoop;

import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.node.ArrayNode;
import com.fasterxml.jackson.databind.node.ObjectNode;
import java.io.File;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.nio.file.Files;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import org.apache.commons.lang3.Validate;
import org.apache.hadoop.fs.Path;
import org.apache.hadoop.yarn.api.records.ContainerId;
import org.apache.hadoop.yarn.server.nodemanager.containermanager.container.Container;

/**
 * Where the mount serves one resource. A container's grants lie beside its launch script in nmPrivate, so that its
 * recovery needs neither the mount nor HDFS, and YARN deletes them with it. The NodeManager's state store would keep
 * such a record for ever.
 *
 * <p>The file is {@code nmPrivate/APP/CONTAINER/yarnfs.json}. It has the format's {@code version}, which is 1, and a
 * list of {@code grants}, each a {@code link} with its resource's {@code id} and {@code path}. A file of another
 * version is logged as an error, and YARN downloads the resources.
 */
final class Grant {
  private static final int VERSION = 1;

  final Candidate resource;
  final long id;
  final Path path;

  /** Reads an element of the mount's answer, or a stored one. */
  Grant(Candidate resource, JsonNode granted) {
    String text = granted.path("path").asText();
    Validate.isTrue(text.startsWith("/") && granted.path("id").isIntegralNumber(), "no id and path in %s", granted);
    this.resource = resource;
    this.id = granted.get("id").asLong();
    this.path = new Path(null, null, text);
  }

  static void store(Node node, Container container, List<Grant> grants) throws IOException {
    if (grants.isEmpty()) {
      return;
    }
    ObjectNode stored = Json.object().put("version", VERSION);
    ArrayNode list = stored.putArray("grants");
    for (Grant grant : grants) {
      list.addObject().put("link", grant.resource.link()).put("id", grant.id).put("path", grant.path.toUri().getPath());
    }
    File root = node.privateDirs(true).stream().filter(File::isDirectory).findFirst()
        .orElseThrow(() -> new IOException("no local dir of the NodeManager takes writes"));
    File file = fileIn(root, container.getContainerId());
    Files.createDirectories(file.getParentFile().toPath());
    Files.write(file.toPath(), Json.bytes(stored));
  }

  /** Drops what an earlier NodeManager stored for a container that it never launched. */
  static void forget(Node node, Container container) {
    node.privateDirs(false).forEach(root -> fileIn(root, container.getContainerId()).delete());
  }

  /** Is empty for a container whose resources YARN downloaded. */
  static List<Grant> stored(Node node, Container container) {
    Map<String, Candidate> byLink = new HashMap<>();
    Candidate.of(container).forEach(resource -> byLink.put(resource.link(), resource));
    List<Grant> grants = new ArrayList<>();
    node.privateDirs(false).stream().map(root -> fileIn(root, container.getContainerId())).filter(File::exists).limit(1)
        .forEach(file -> read(file).forEach(grant -> grants.add(new Grant(
            Validate.notNull(byLink.get(grant.path("link").asText()), "unknown link in %s", file), grant))));
    return grants;
  }

  private static JsonNode read(File file) {
    try {
      JsonNode stored = Json.parse(Files.readAllBytes(file.toPath()));
      Validate.isTrue(stored.path("version").asInt() == VERSION, "%s has an unknown version", file);
      return stored.path("grants");
    } catch (IOException e) {
      throw new UncheckedIOException(e);
    }
  }

  private static File fileIn(File root, ContainerId id) {
    return new File(root, Node.applicationOf(id) + "/" + id + "/yarnfs.json");
  }
}
