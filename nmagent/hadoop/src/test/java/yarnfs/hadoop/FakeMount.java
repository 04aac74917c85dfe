package yarnfs.hadoop;

import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.node.ArrayNode;
import com.fasterxml.jackson.databind.node.ObjectNode;
import java.io.Closeable;
import java.io.File;
import java.io.IOException;
import java.net.Socket;
import java.net.URI;
import java.nio.charset.StandardCharsets;
import java.util.List;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.atomic.AtomicInteger;
import org.apache.http.HttpEntityEnclosingRequest;
import org.apache.http.HttpRequest;
import org.apache.http.HttpResponse;
import org.apache.http.HttpStatus;
import org.apache.http.HttpVersion;
import org.apache.http.entity.ByteArrayEntity;
import org.apache.http.impl.DefaultBHttpServerConnection;
import org.apache.http.message.BasicHttpResponse;
import org.apache.http.util.EntityUtils;
import org.newsclub.net.unix.AFUNIXServerSocket;

/** A control socket that fails to order. The tests in tests/plugin use the real one. */
final class FakeMount implements Closeable {
  /** Each as "METHOD route", without the health checks. */
  final List<String> requests = new CopyOnWriteArrayList<>();
  /** The last body that was put, by lease. */
  final Map<String, JsonNode> leases = new ConcurrentHashMap<>();
  /** How many more requests for a lease get no answer but a closed connection. */
  final AtomicInteger cuts = new AtomicInteger();
  volatile boolean frozen;
  volatile boolean holdsLeases;
  volatile int leaseStatus = HttpStatus.SC_OK;
  volatile String leaseAnswer;
  volatile String schemes = "hdfs, file";

  private final AFUNIXServerSocket server;
  private final ExecutorService threads = Executors.newCachedThreadPool();

  FakeMount(File socket) throws IOException {
    server = AFUNIXServerSocket.bindOn(socket, true);
    threads.submit(() -> {
      while (true) {
        Socket client = server.accept();
        threads.submit(() -> serve(client));
      }
    });
  }

  @Override
  public void close() throws IOException {
    server.close();
    threads.shutdownNow();
  }

  private Void serve(Socket client) throws Exception {
    try (DefaultBHttpServerConnection connection = new DefaultBHttpServerConnection(8192)) {
      connection.bind(client);
      while (frozen) {
        Thread.sleep(5);
      }
      HttpRequest request = connection.receiveRequestHeader();
      String method = request.getRequestLine().getMethod();
      String route = request.getRequestLine().getUri().replace("/yarnfs/v1", "");
      if (!"/healthz".equals(route)) {
        requests.add(method + " " + route);
      }
      String answer = "{}";
      if ("PUT".equals(method)) {
        connection.receiveRequestEntity((HttpEntityEnclosingRequest) request);
        answer = lease(route, Json.parse(EntityUtils.toByteArray(((HttpEntityEnclosingRequest) request).getEntity())));
      } else if ("DELETE".equals(method)) {
        leases.remove(route.replace("/leases/", ""));
      } else if ("/leases".equals(route)) {
        ArrayNode all = Json.object().arrayNode();
        leases.keySet().forEach(id -> all.addObject().put("id", id));
        answer = all.toString();
      }
      HttpResponse response =
          new BasicHttpResponse(HttpVersion.HTTP_1_1, "PUT".equals(method) ? leaseStatus : HttpStatus.SC_OK, "");
      response.setHeader("Transfer-Encoding", "chunked");
      response.setHeader("Yarnfs-Schemes", schemes);
      response.setEntity(new ByteArrayEntity(answer.getBytes(StandardCharsets.UTF_8)));
      connection.sendResponseHeader(response);
      connection.sendResponseEntity(response);
      connection.flush();
    }
    return null;
  }

  private String lease(String route, JsonNode body) throws Exception {
    if (cuts.getAndDecrement() > 0) {
      throw new IOException("cut off");
    }
    while (holdsLeases) {
      Thread.sleep(5);
    }
    leases.put(route.replace("/leases/", ""), body);
    ObjectNode answer = Json.object();
    ArrayNode resources = answer.putArray("resources");
    for (JsonNode asked : body.path("resources")) {
      String name = new File(URI.create(asked.get("url").asText()).getPath()).getName();
      if (name.startsWith("refused")) {
        resources.addObject().putObject("refusal").put("status", 422).put("message", "damaged");
      } else {
        resources.addObject().put("id", 7).put("path", "/mnt/" + name);
      }
    }
    return leaseAnswer != null ? leaseAnswer : answer.toString();
  }
}
