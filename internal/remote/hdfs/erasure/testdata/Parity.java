import java.io.DataInputStream;
import java.io.FileInputStream;
import java.io.FileOutputStream;
import java.io.OutputStream;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.io.erasurecode.CodecUtil;
import org.apache.hadoop.io.erasurecode.ErasureCoderOptions;

/** For each FILE CODEC DATA PARITY among its arguments, appends Hadoop's parity cells to the data cells in FILE. */
public class Parity {
  public static void main(String[] args) throws Exception {
    for (int i = 0; i < args.length; i += 4) {
      append(args[i], args[i + 1], Integer.parseInt(args[i + 2]), Integer.parseInt(args[i + 3]));
    }
  }

  private static void append(String file, String codec, int dataUnits, int parityUnits) throws Exception {
    int cellSize = (int) (new java.io.File(file).length() / dataUnits);
    byte[][] data = new byte[dataUnits][cellSize];
    byte[][] parity = new byte[parityUnits][cellSize];
    try (DataInputStream in = new DataInputStream(new FileInputStream(file))) {
      for (byte[] cell : data) {
        in.readFully(cell);
      }
    }
    CodecUtil.createRawEncoder(new Configuration(), codec, new ErasureCoderOptions(dataUnits, parityUnits))
        .encode(data, parity);
    try (OutputStream out = new FileOutputStream(file, true)) {
      for (byte[] cell : parity) {
        out.write(cell);
      }
    }
  }
}
