import java.io.BufferedReader;
import java.io.FileReader;
import java.io.PrintWriter;
import java.nio.file.Files;
import java.nio.file.Path;
import weka.classifiers.trees.J48;
import weka.core.Instances;

/**
 * Runs Weka's J48 on each line of a file of jobs, in one virtual machine.
 *
 * A job is a path and J48's options, with tabs between. It reads PATH.train and
 * PATH.test. PATH.out gets the leaves and the seconds, then the probabilities of each
 * test row, and PATH.tree gets the tree as J48 prints it.
 */
public class J48Runner {
    public static void main(String[] args) throws Exception {
        for (String job : Files.readAllLines(Path.of(args[0]))) {
            String[] fields = job.split("\t");
            Instances train = read(fields[0] + ".train");
            Instances test = read(fields[0] + ".test");
            J48 tree = new J48();
            tree.setOptions(fields[1].split(" "));
            long start = System.nanoTime();
            tree.buildClassifier(train);
            double seconds = (System.nanoTime() - start) / 1e9;
            try (PrintWriter out = new PrintWriter(fields[0] + ".out")) {
                out.println(tree.measureNumLeaves() + " " + seconds);
                for (int i = 0; i < test.numInstances(); i++) {
                    for (double share : tree.distributionForInstance(test.instance(i))) {
                        out.print(share + " ");
                    }
                    out.println();
                }
            }
            Files.writeString(Path.of(fields[0] + ".tree"), tree.toString());
        }
    }

    private static Instances read(String path) throws Exception {
        try (BufferedReader reader = new BufferedReader(new FileReader(path))) {
            Instances rows = new Instances(reader);
            rows.setClassIndex(rows.numAttributes() - 1);
            return rows;
        }
    }
}
