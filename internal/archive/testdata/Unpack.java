import java.io.File;
import java.io.FileInputStream;
import java.io.InputStream;
import java.util.regex.Pattern;
import org.apache.hadoop.fs.FileUtil;
import org.apache.hadoop.util.RunJar;

/**
 * Unpacks each file of the folder args[0] into args[1], with the calls that FSDownload makes. A jar whose name
 * starts with "pattern" has the pattern args[2]. It prints a line for each archive that Hadoop refuses.
 */
public class Unpack {
  public static void main(String[] args) {
    for (File archive : new File(args[0]).listFiles()) {
      String name = archive.getName();
      File tree = new File(args[1], name);
      try (InputStream in = new FileInputStream(archive)) {
        if (name.startsWith("pattern")) {
          tree.mkdir();
          RunJar.unJarAndSave(in, tree, name, Pattern.compile(args[2]));
        } else if (name.endsWith(".jar")) {
          RunJar.unJar(in, tree, RunJar.MATCH_ANY);
        } else if (name.endsWith(".zip")) {
          FileUtil.unZip(in, tree);
        } else {
          FileUtil.unTar(in, tree, name.endsWith("gz"));
        }
      } catch (Exception e) {
        System.out.println(name + "\t" + e.toString().replace('\n', ' '));
      }
    }
  }
}
