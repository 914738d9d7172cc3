import static java.nio.charset.StandardCharsets.UTF_8;

import idgen.Generator;
import idgen.IdgenException;
import idgen.Ids;
import java.io.IOException;
import java.time.Duration;
import java.util.HexFormat;
import java.util.Locale;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.concurrent.locks.LockSupport;
import java.util.function.IntConsumer;
import java.util.function.Supplier;
import java.util.stream.Collectors;
import java.util.stream.IntStream;
import java.util.stream.LongStream;

/** Runs the scenario that its argument names; see Scenarios.pm. */
final class Driver {
  private static final String REGISTRIES = System.getenv("REGISTRIES");
  private static final String UNREACHABLE = System.getenv("UNREACHABLE");

  private Driver() {}

  public static void main(String[] arguments) throws ReflectiveOperationException {
    Driver.class.getDeclaredMethod(arguments[0]).invoke(null);
  }

  private static String attempt(Supplier<Object> call) {
    try {
      return call.get().toString();
    } catch (IllegalArgumentException error) {
      return "argument: " + error.getMessage();
    } catch (IdgenException error) {
      return error.reason().name().toLowerCase(Locale.ROOT) + ": " + error.getMessage();
    }
  }

  private static void show(Supplier<Object> call) {
    System.out.println(attempt(call));
  }

  private static void pause(long milliseconds) {
    LockSupport.parkNanos(Duration.ofMillis(milliseconds).toNanos());
  }

  /** Runs the task in so many threads, and waits for them. */
  private static void together(Thread.Builder kind, int count, IntConsumer task) {
    try (ExecutorService pool = Executors.newThreadPerTaskExecutor(kind.factory())) {
      IntStream.range(0, count).forEach(index -> pool.execute(() -> task.accept(index)));
    }
  }

  private static Object drawUntilError(Generator generator) {
    while (true) {
      generator.next();
    }
  }

  static void forms() throws IOException {
    for (String line : new String(System.in.readAllBytes(), UTF_8).split("\n")) {
      String[] fields = line.split("\t");
      byte[] key = HexFormat.of().parseHex(fields[2]);

      switch (fields[0]) {
        case "to_text" -> show(() -> Ids.toText(Long.parseLong(fields[1])));
        case "from_text" -> show(() -> Ids.fromText(fields[1]));
        case "hide" -> show(() -> Ids.hide(Long.parseLong(fields[1]), key));
        default -> show(() -> Ids.reveal(fields[1], key));
      }
    }
  }

  private static String draw(Generator generator) {
    long[] single = LongStream.generate(generator::next).limit(5000).toArray();

    return LongStream.concat(LongStream.of(single), LongStream.of(generator.nextBatch(5000)))
        .mapToObj(Long::toString)
        .collect(Collectors.joining(" "));
  }

  static void threads() {
    try (Generator generator = Generator.open(REGISTRIES)) {
      together(Thread.ofPlatform(), 4, index -> System.out.println(draw(generator)));
    }
  }

  static void errors() {
    show(() -> Generator.open(" "));
    show(() -> Generator.open(REGISTRIES + "\0"));
    show(() -> Generator.builder().sequenceBits(7).open(REGISTRIES));
    show(() -> Generator.builder().maxClockWait(Duration.ofMillis(-1)).open(REGISTRIES));
    show(() -> Generator.builder().maxClockLead(Duration.ofMillis(-2)).open(REGISTRIES));
    show(() -> Generator.builder().leaseWait(Duration.ofMillis(-3)).open(REGISTRIES));
    show(Generator.builder().leaseWait(Duration.ZERO).open(UNREACHABLE)::next);
    show(Generator.builder().sequenceBits(10).open(REGISTRIES)::next);

    Generator generator = Generator.open(REGISTRIES);
    for (int count : new int[] {-1, 1_000_001, 0, 1_000_000}) {
      show(() -> generator.nextBatch(count).length);
    }
    generator.close();
    show(generator::next);
    generator.close();
    show(() -> generator.nextBatch(1));
  }

  static void close() {
    Generator[] generators = {
      Generator.open(REGISTRIES),
      Generator.builder().leaseWait(Duration.ofHours(1)).open(UNREACHABLE)
    };

    together(
        Thread.ofPlatform(),
        9,
        index -> {
          if (index == 8) {
            generators[0].nextBatch(200_000);
            together(Thread.ofPlatform(), 4, closer -> generators[closer % 2].close());
          } else {
            show(() -> drawUntilError(generators[index % 2]));
          }
        });
  }

  static void forget() {
    show(Generator.open(REGISTRIES)::next);
    while (true) {
      System.gc();
      pause(50);
    }
  }

  static void watch() {
    Generator generator = Generator.open(REGISTRIES);
    while (true) {
      show(generator::next);
      pause(10);
    }
  }

  static void exit() {
    Generator generator = Generator.open(REGISTRIES);

    // Hooks run at the same time, so this one lets any other finish first.
    Runnable hook =
        () -> {
          pause(200);
          show(generator::next);
        };
    Runtime.getRuntime().addShutdownHook(new Thread(hook));
    Thread.ofPlatform().daemon().start(() -> attempt(() -> drawUntilError(generator)));
  }

  /** Has virtual threads fail at once, each with a message of its own. */
  static void messages() {
    AtomicInteger wrong = new AtomicInteger();

    together(
        Thread.ofVirtual(),
        16,
        size -> {
          for (int i = 0; i < 2000; i++) {
            if (!attempt(() -> Ids.hide(1, new byte[size])).endsWith(" not " + size)) {
              wrong.incrementAndGet();
            }
            Thread.yield();
          }
        });
    System.out.println(wrong + " wrong");
  }

  static void overflow() {
    show(() -> Generator.builder().leaseWait(Duration.ofMillis(1L << 32)).open(UNREACHABLE));
  }
}
