import java.io.OutputStream;
import java.nio.file.Files;
import java.nio.file.Path;
import java.security.DigestOutputStream;
import java.security.MessageDigest;
import java.util.Arrays;
import java.util.HexFormat;
import org.apache.flink.api.common.functions.MapFunction;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;
import org.apache.flink.util.CloseableIterator;

/** A Flink job. Writes to the file of its first argument what a TaskManager finds under each further one. */
public class DigestJob {
  /** Gives a name, its SHA-256 and where it really is. */
  public static class Digest implements MapFunction<String, String> {
    @Override public String map(String name) throws Exception {
      Path path = Path.of(name);
      MessageDigest sum = MessageDigest.getInstance("SHA-256");
      Files.copy(path, new DigestOutputStream(OutputStream.nullOutputStream(), sum));
      return name + "\t" + HexFormat.of().formatHex(sum.digest()) + "\t" + path.toRealPath() + "\n";
    }
  }

  public static void main(String[] args) throws Exception {
    StreamExecutionEnvironment env = StreamExecutionEnvironment.getExecutionEnvironment();
    StringBuilder lines = new StringBuilder();
    try (CloseableIterator<String> found = env.fromData(Arrays.copyOfRange(args, 1, args.length)).map(new Digest()).executeAndCollect()) {
      found.forEachRemaining(lines::append);
    }
    Files.writeString(Path.of(args[0]), lines);
  }
}
