package idgen;

import static idgen.Libidgen.check;
import static idgen.Libidgen.unchecked;
import static java.lang.foreign.ValueLayout.JAVA_BYTE;
import static java.lang.foreign.ValueLayout.JAVA_LONG;
import static java.nio.charset.StandardCharsets.UTF_8;

import java.lang.foreign.Arena;
import java.lang.foreign.MemorySegment;
import java.time.Instant;

/**
 * The time and the public forms of an ID. These need no generator. Malformed text, or a key of less
 * than 16 bytes, throws {@link IllegalArgumentException}.
 */
public final class Ids {
  private Ids() {}

  /** Returns the time at which an ID was made. */
  public static Instant timestamp(long id) {
    try {
      return Instant.ofEpochMilli((long) Libidgen.TIMESTAMP.invokeExact(id));
    } catch (Throwable thrown) {
      throw unchecked(thrown);
    }
  }

  /** Returns 13 characters that sort like the ID. */
  public static String toText(long id) {
    try (Arena arena = Arena.ofConfined()) {
      MemorySegment text = arena.allocate(Libidgen.TEXT_SIZE);

      check((int) Libidgen.TO_TEXT.invokeExact(id, text));
      return text.getString(0);
    } catch (Throwable thrown) {
      throw unchecked(thrown);
    }
  }

  /** Returns the ID that toText was given. */
  public static long fromText(String text) {
    try (Arena arena = Arena.ofConfined()) {
      MemorySegment bytes = arena.allocateFrom(JAVA_BYTE, text.getBytes(UTF_8));
      MemorySegment id = arena.allocate(JAVA_LONG);

      check((int) Libidgen.FROM_TEXT.invokeExact(bytes, bytes.byteSize(), id));
      return id.get(JAVA_LONG, 0);
    } catch (Throwable thrown) {
      throw unchecked(thrown);
    }
  }

  /** Returns 13 characters that show neither time nor order. */
  public static String hide(long id, byte[] key) {
    try (Arena arena = Arena.ofConfined()) {
      MemorySegment secret = arena.allocateFrom(JAVA_BYTE, key);
      MemorySegment text = arena.allocate(Libidgen.TEXT_SIZE);

      check((int) Libidgen.HIDE.invokeExact(id, secret, secret.byteSize(), text));
      return text.getString(0);
    } catch (Throwable thrown) {
      throw unchecked(thrown);
    }
  }

  /** Returns the ID that hide was given. A wrong key gives another number. */
  public static long reveal(String text, byte[] key) {
    try (Arena arena = Arena.ofConfined()) {
      MemorySegment bytes = arena.allocateFrom(JAVA_BYTE, text.getBytes(UTF_8));
      MemorySegment secret = arena.allocateFrom(JAVA_BYTE, key);
      MemorySegment id = arena.allocate(JAVA_LONG);
      long keySize = secret.byteSize();

      check((int) Libidgen.REVEAL.invokeExact(bytes, bytes.byteSize(), secret, keySize, id));
      return id.get(JAVA_LONG, 0);
    } catch (Throwable thrown) {
      throw unchecked(thrown);
    }
  }
}
