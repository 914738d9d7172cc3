package idgen;

import static idgen.Libidgen.check;
import static idgen.Libidgen.unchecked;
import static java.lang.foreign.ValueLayout.ADDRESS;
import static java.lang.foreign.ValueLayout.JAVA_INT;
import static java.lang.foreign.ValueLayout.JAVA_LONG;

import java.lang.foreign.Arena;
import java.lang.foreign.MemoryLayout.PathElement;
import java.lang.foreign.MemorySegment;
import java.lang.invoke.MethodHandle;
import java.time.Duration;
import java.util.concurrent.TimeUnit;

/**
 * Makes IDs under a lease from a registry. Threads may share it. A failure throws {@link
 * IdgenException}, and a wrong argument {@link IllegalArgumentException}.
 *
 * <p>If it is still open when the JVM exits, its lease is released after the shutdown hooks have
 * run, so they can still make IDs.
 */
public final class Generator implements AutoCloseable {
  /** Freed by the garbage collector, when no call can be using it. */
  private final MemorySegment handle;

  @SuppressWarnings("restricted")
  private Generator(MemorySegment opened) {
    handle = opened.reinterpret(Arena.ofAuto(), unused -> call(Libidgen.CLOSE, opened));
  }

  /** Opens a generator with the default options, as Builder.open does. */
  public static Generator open(String registries) {
    return builder().open(registries);
  }

  /** Returns a builder with the default options. */
  public static Builder builder() {
    return new Builder();
  }

  /** Returns a new ID. */
  public long next() {
    try (Arena arena = Arena.ofConfined()) {
      MemorySegment id = arena.allocate(JAVA_LONG);

      check((int) Libidgen.NEXT.invokeExact(handle, id));
      return id.get(JAVA_LONG, 0);
    } catch (Throwable thrown) {
      throw unchecked(thrown);
    }
  }

  /** Returns up to 1,000,000 new IDs, ascending. */
  public long[] nextBatch(int count) {
    if (count < 0 || count > Libidgen.MAX_BATCH) {
      throw new IllegalArgumentException(
          "count must be from 0 to " + Libidgen.MAX_BATCH + ", not " + count);
    }
    try (Arena arena = Arena.ofConfined()) {
      MemorySegment ids = arena.allocate(JAVA_LONG, count);

      check((int) Libidgen.NEXT_BATCH.invokeExact(handle, ids, (long) count));
      return ids.toArray(JAVA_LONG);
    } catch (Throwable thrown) {
      throw unchecked(thrown);
    }
  }

  /** Releases the lease, waiting a second at most. It may be called more than once. */
  @Override
  public void close() {
    call(Libidgen.SHUTDOWN, handle);
  }

  private static void call(MethodHandle function, MemorySegment handle) {
    try {
      function.invokeExact(handle);
    } catch (Throwable thrown) {
      throw unchecked(thrown);
    }
  }

  /** The options of a generator. They are checked when it is opened. */
  public static final class Builder {
    private final MemorySegment options = Arena.ofAuto().allocate(Libidgen.OPTIONS);

    private Builder() {
      options.set(JAVA_LONG, offset("size"), options.byteSize());
      options.set(JAVA_LONG, offset("shutdown_at_exit"), 1);
      sequenceBits(12).leaseWait(Duration.ofSeconds(5));
      maxClockWait(Duration.ofMillis(10)).maxClockLead(Duration.ofSeconds(5));
    }

    /** Gives the registry's number of sequence bits, 8 to 16. The default is 12. */
    public Builder sequenceBits(int bits) {
      options.set(JAVA_INT, offset("sequence_bits"), bits);
      return this;
    }

    /** Sets how large a step back of the clock a call waits out. The default is 10 ms. */
    public Builder maxClockWait(Duration wait) {
      options.set(JAVA_INT, offset("max_clock_wait_ms"), milliseconds(wait));
      return this;
    }

    /** Sets how far IDs may run ahead of a clock that has stepped back. The default is 5 s. */
    public Builder maxClockLead(Duration lead) {
      options.set(JAVA_LONG, offset("max_clock_lead_ms"), milliseconds(lead));
      return this;
    }

    /** Sets how long a call waits when there is no lease. The default is 5 s. */
    public Builder leaseWait(Duration wait) {
      options.set(JAVA_INT, offset("lease_wait_ms"), milliseconds(wait));
      return this;
    }

    /**
     * Opens a generator for the registries, which are libpq connection strings separated by ";". It
     * does not wait for a lease; the first ID does.
     */
    public Generator open(String registries) {
      if (registries.indexOf(0) >= 0) {
        throw new IllegalArgumentException("the registry list contains a NUL character");
      }
      try (Arena arena = Arena.ofConfined()) {
        MemorySegment opened = arena.allocate(ADDRESS);

        check((int) Libidgen.OPEN.invokeExact(arena.allocateFrom(registries), options, opened));
        return new Generator(opened.get(ADDRESS, 0));
      } catch (Throwable thrown) {
        throw unchecked(thrown);
      }
    }

    private static long offset(String field) {
      return Libidgen.OPTIONS.byteOffset(PathElement.groupElement(field));
    }

    /** Converts a duration so that one out of range stays out of range. */
    private static int milliseconds(Duration duration) {
      return Math.clamp(
          TimeUnit.MILLISECONDS.convert(duration), Integer.MIN_VALUE, Integer.MAX_VALUE);
    }
  }
}
