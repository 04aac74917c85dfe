import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.io.PrintStream;
import java.nio.charset.StandardCharsets;
import java.util.Arrays;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.hdfs.HdfsConfiguration;
import org.apache.hadoop.util.Tool;
import org.apache.hadoop.util.ToolRunner;

/**
 * Runs Hadoop's tools in one JVM. Each line of input is a tool's class and its arguments, between tabs. Each is
 * answered with the tool's output, and then a line with a NUL and the exit status.
 */
public class Shell {
  public static void main(String[] none) throws Exception {
    PrintStream out = new PrintStream(System.out, true, "UTF-8");
    System.setOut(out);
    System.setErr(out);
    BufferedReader in = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
    for (String line = in.readLine(); line != null; line = in.readLine()) {
      String[] words = line.split("\t");
      Configuration conf = new HdfsConfiguration();
      // A cached client would ignore the -D options of a later command.
      conf.setBoolean("fs.hdfs.impl.disable.cache", true);
      Tool tool = (Tool) Class.forName(words[0]).getConstructor(Configuration.class).newInstance(conf);
      int status = ToolRunner.run(conf, tool, Arrays.copyOfRange(words, 1, words.length));
      out.println("\n\0" + status);
    }
    System.exit(0);
  }
}
