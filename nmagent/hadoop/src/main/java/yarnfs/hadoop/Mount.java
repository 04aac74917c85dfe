package yarnfs.hadoop;

import com.fasterxml.jackson.databind.JsonNode;
import java.io.File;
import java.io.IOException;
import java.net.Socket;
import java.net.SocketTimeoutException;
import java.nio.charset.StandardCharsets;
import java.util.Arrays;
import java.util.List;
import java.util.function.Supplier;
import org.apache.hadoop.util.StringUtils;
import org.apache.hadoop.util.Time;
import org.apache.http.Header;
import org.apache.http.HttpClientConnection;
import org.apache.http.HttpEntityEnclosingRequest;
import org.apache.http.HttpException;
import org.apache.http.HttpResponse;
import org.apache.http.HttpStatus;
import org.apache.http.entity.ByteArrayEntity;
import org.apache.http.impl.DefaultBHttpClientConnection;
import org.apache.http.message.BasicHttpEntityEnclosingRequest;
import org.apache.http.util.EntityUtils;
import org.newsclub.net.unix.AFUNIXSocket;
import org.newsclub.net.unix.AFUNIXSocketAddress;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/**
 * Calls the mount's control socket. A call may take minutes, since an archive without an index is read once in full,
 * but only while the mount answers its health check.
 */
final class Mount {
  private static final Logger LOG = LoggerFactory.getLogger(Mount.class);
  private static final String PREFIX = "/yarnfs/v1";
  private static final String SCHEMES_HEADER = "Yarnfs-Schemes";
  private static final int BUFFER_BYTES = 8192;
  private static final int ATTEMPTS = 3;
  // A call that is unanswered for this long looks at the last health check.
  private static final int CHECK_MILLIS = 500;

  private final File socketFile;
  private final Supplier<Settings> settings;
  private final Counters counters;
  /** Why the last health check failed, if it did. */
  private volatile Fallback problem;
  /** Until a mount has named its own, these are assumed, so that their resources count as Absent, not Unsupported. */
  private volatile List<String> schemes = Arrays.asList("hdfs", "viewfs", "file");

  Mount(String socket, Supplier<Settings> settings, Counters counters) {
    this.socketFile = new File(socket);
    this.settings = settings;
    this.counters = counters;
  }

  boolean isUp() {
    return counters.mountUp.value() == 1;
  }

  /** Does no I/O, and so may run on the dispatcher. The answer is that of the last health check that got through. */
  boolean serves(String scheme) {
    return schemes.contains(scheme);
  }

  /** Any answer will do: a mount that drains or lacks disks still serves its leases. Needs a thread of its own. */
  void checkHealth() {
    Fallback found = null;
    try (Socket socket = connect()) {
      Header served = send(socket, "GET", "/healthz", null).receiveResponseHeader().getFirstHeader(SCHEMES_HEADER);
      if (served != null) {
        schemes = Arrays.asList(StringUtils.getTrimmedStrings(served.getValue()));
      }
    } catch (SocketTimeoutException e) {
      found = silence();
    } catch (IOException | HttpException e) {
      found = absence(e);
    } catch (LinkageError | UnsupportedOperationException e) {
      found = new Fallback(Reason.ERROR, "junixsocket cannot load its native library; check that java.io.tmpdir "
          + "is not mounted noexec: " + e);
    }
    note(found);
  }

  /** Sends a request, again if a restart of the server cuts it off. The body may be null. */
  JsonNode call(String method, String route, JsonNode body) throws Fallback {
    long deadline = Time.monotonicNow() + settings.get().leaseMillis;
    for (int attempt = 1;; attempt++) {
      failIfSilent();
      try (Socket socket = connect()) {
        return receive(send(socket, method, PREFIX + route, body), deadline);
      } catch (SocketTimeoutException e) {
        throw silence();
      } catch (IOException | HttpException e) {
        if (attempt == ATTEMPTS) {
          throw absence(e);
        }
      }
    }
  }

  /** Spares each container the wait that the last health check has already had. */
  private void failIfSilent() throws Fallback {
    Fallback last = problem;
    if (last != null && last.reason == Reason.SLOW) {
      throw silence();
    }
  }

  private Socket connect() throws IOException {
    AFUNIXSocketAddress address = AFUNIXSocketAddress.of(socketFile);
    Socket socket = AFUNIXSocket.newInstance();
    try {
      socket.connect(address, settings.get().answerMillis);
      socket.setSoTimeout(settings.get().answerMillis);
      return socket;
    } catch (IOException e) {
      socket.close();
      throw e;
    }
  }

  private static HttpClientConnection send(Socket socket, String method, String path, JsonNode body)
      throws IOException, HttpException {
    byte[] content = body == null ? new byte[0] : Json.bytes(body);
    HttpEntityEnclosingRequest request = new BasicHttpEntityEnclosingRequest(method, path);
    request.setHeader("Host", "localhost");
    request.setHeader("Content-Length", Integer.toString(content.length));
    request.setEntity(new ByteArrayEntity(content));
    DefaultBHttpClientConnection connection = new DefaultBHttpClientConnection(BUFFER_BYTES);
    connection.bind(socket);
    connection.sendRequestHeader(request);
    connection.sendRequestEntity(request);
    connection.flush();
    return connection;
  }

  private JsonNode receive(HttpClientConnection connection, long deadline)
      throws IOException, HttpException, Fallback {
    HttpResponse response = awaitHeader(connection, deadline);
    connection.setSocketTimeout(settings.get().answerMillis);
    connection.receiveResponseEntity(response);
    byte[] content = EntityUtils.toByteArray(response.getEntity());
    int status = response.getStatusLine().getStatusCode();
    if (status != HttpStatus.SC_OK) {
      throw new Fallback(Reason.REFUSED, status + " " + message(content));
    }
    return Json.parse(content);
  }

  private HttpResponse awaitHeader(HttpClientConnection connection, long deadline)
      throws IOException, HttpException, Fallback {
    while (true) {
      long left = deadline - Time.monotonicNow();
      if (left <= 0) {
        throw new Fallback(Reason.SLOW, "the mount has not finished within " + Settings.PREFIX + "lease-timeout");
      }
      connection.setSocketTimeout((int) Math.min(left, CHECK_MILLIS));
      try {
        return connection.receiveResponseHeader();
      } catch (SocketTimeoutException e) {
        failIfSilent();
      }
    }
  }

  private static String message(byte[] refusal) {
    try {
      return Json.parse(refusal).path("message").asText();
    } catch (IOException e) {
      return new String(refusal, StandardCharsets.UTF_8);
    }
  }

  private Fallback silence() {
    return new Fallback(Reason.SLOW, socketFile + " has not answered within " + Settings.PREFIX + "answer-timeout");
  }

  private Fallback absence(Exception cause) {
    return new Fallback(Reason.ABSENT, socketFile + ": " + cause.getMessage());
  }

  private void note(Fallback found) {
    if (found != null && problem == null) {
      LOG.warn("yarnfs mount does not answer: {}", found.getMessage());
    } else if (found == null && !isUp()) {
      LOG.info("yarnfs mount answers on {}", socketFile);
    }
    problem = found;
    counters.mountUp.set(found == null ? 1 : 0);
  }
}
