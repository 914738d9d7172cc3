import idgen.Generator;
import java.util.UUID;
import java.util.function.LongSupplier;

/** Times next() and randomUUID() in turn; see bindings.pl. */
final class Bench {
  private static final int CALLS = 5000;
  private static final int WARM_UP_ROUNDS = 1000;
  private static final int ROUNDS = 1001;

  /** Keeps the compiler from dropping the calls. */
  static volatile long sink;

  private Bench() {}

  /** Returns the mean time of a call. */
  private static double nanoseconds(LongSupplier call) {
    long sum = 0;
    long start = System.nanoTime();

    for (int i = 0; i < CALLS; i++) {
      sum += call.getAsLong();
    }
    sink = sum;
    return (double) (System.nanoTime() - start) / CALLS;
  }

  public static void main(String[] arguments) {
    String registry = System.getenv("WIDE_REGISTRY");

    try (Generator generator = Generator.builder().sequenceBits(16).open(registry)) {
      System.out.println(System.getProperty("java.version"));
      for (int round = -WARM_UP_ROUNDS; round < ROUNDS; round++) {
        double id = nanoseconds(generator::next);
        double uuid = nanoseconds(() -> UUID.randomUUID().getLeastSignificantBits());

        if (round >= 0) {
          System.out.println(id + " " + uuid);
        }
      }
    }
  }
}
