import java.io.FileNotFoundException;
import java.io.IOException;
import java.net.URI;
import java.nio.file.Files;
import java.nio.file.Paths;
import java.util.ArrayList;
import java.util.List;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.fs.FileStatus;
import org.apache.hadoop.fs.FileSystem;
import org.apache.hadoop.fs.Path;
import org.apache.hadoop.fs.RawLocalFileSystem;

/**
 * Says where Hadoop's mount tables lead. Each line of the first file is "new", "set KEY VALUE" or "find URL", with
 * tabs between the words. The second file gets a line for each "find".
 */
public class Resolve {
  private static final String ECHO = "echo ";

  /** Stands in for HDFS, and gives each file its own URL as its owner. */
  public static class Echo extends RawLocalFileSystem {
    private URI uri = URI.create("hdfs://unset/");

    @Override
    public void initialize(URI name, Configuration conf) {
      uri = URI.create("hdfs://" + name.getAuthority() + "/");
      setConf(conf);
    }

    @Override
    public URI getUri() {
      return uri == null ? URI.create("file:///") : uri;
    }

    @Override
    protected void checkPath(Path path) {
    }

    @Override
    public FileStatus getFileStatus(Path path) {
      String url = "hdfs://" + uri.getAuthority() + path.toUri().getPath();
      return new FileStatus(0, false, 0, 0, 0, 0, null, ECHO + url, "", path);
    }
  }

  public static void main(String[] args) throws IOException {
    org.apache.log4j.Logger.getRootLogger().setLevel(org.apache.log4j.Level.OFF);
    Configuration conf = null;
    List<String> answers = new ArrayList<>();
    for (String line : Files.readAllLines(Paths.get(args[0]))) {
      String[] words = line.split("\t");
      if ("new".equals(words[0])) {
        FileSystem.closeAll();
        conf = new Configuration(false);
        conf.setClassLoader(Resolve.class.getClassLoader());
        conf.set("fs.hdfs.impl", Echo.class.getName());
        conf.set("fs.viewfs.overload.scheme.target.hdfs.impl", Echo.class.getName());
      } else if ("set".equals(words[0])) {
        conf.set(words[1], words[2]);
      } else {
        answers.add(find(new Path(URI.create(words[1])), conf));
      }
    }
    Files.write(Paths.get(args[1]), answers);
  }

  private static String find(Path path, Configuration conf) {
    try {
      // An overloaded scheme sets keys, which must not reach the next view.
      String owner = path.getFileSystem(new Configuration(conf)).getFileStatus(path).getOwner();
      return owner.startsWith(ECHO) ? owner.substring(ECHO.length()) : "folder";
    } catch (FileNotFoundException e) {
      return "missing";
    } catch (IOException | RuntimeException e) {
      return "refused";
    }
  }
}
