package idgen;

import static java.lang.foreign.ValueLayout.ADDRESS;
import static java.lang.foreign.ValueLayout.JAVA_INT;
import static java.lang.foreign.ValueLayout.JAVA_LONG;

import idgen.IdgenException.Reason;
import java.lang.foreign.Arena;
import java.lang.foreign.FunctionDescriptor;
import java.lang.foreign.Linker;
import java.lang.foreign.MemoryLayout;
import java.lang.foreign.MemorySegment;
import java.lang.foreign.StructLayout;
import java.lang.foreign.SymbolLookup;
import java.lang.invoke.MethodHandle;

/** The declarations of idgen.h, for a 64-bit system, where a size_t is a long. */
@SuppressWarnings("restricted")
final class Libidgen {
  static final int MAX_BATCH = 1_000_000;
  static final int TEXT_SIZE = 14;

  static final StructLayout OPTIONS =
      MemoryLayout.structLayout(
          JAVA_LONG.withName("size"),
          JAVA_INT.withName("sequence_bits"),
          JAVA_INT.withName("max_clock_wait_ms"),
          JAVA_INT.withName("lease_wait_ms"),
          MemoryLayout.paddingLayout(4),
          ADDRESS.withName("log"),
          ADDRESS.withName("log_argument"),
          JAVA_LONG.withName("max_clock_lead_ms"),
          JAVA_LONG.withName("shutdown_at_exit"));

  private static final SymbolLookup LIBRARY =
      SymbolLookup.libraryLookup("libidgen.so.1", Arena.global());

  static final MethodHandle OPEN = fallible("idgen_open", ADDRESS, ADDRESS, ADDRESS);
  static final MethodHandle NEXT = fallible("idgen_next", ADDRESS, ADDRESS);
  static final MethodHandle NEXT_BATCH = fallible("idgen_next_batch", ADDRESS, ADDRESS, JAVA_LONG);
  static final MethodHandle TO_TEXT = fallible("idgen_to_text", JAVA_LONG, ADDRESS);
  static final MethodHandle FROM_TEXT = fallible("idgen_from_text", ADDRESS, JAVA_LONG, ADDRESS);
  static final MethodHandle HIDE = fallible("idgen_hide", JAVA_LONG, ADDRESS, JAVA_LONG, ADDRESS);
  static final MethodHandle REVEAL =
      fallible("idgen_reveal", ADDRESS, JAVA_LONG, ADDRESS, JAVA_LONG, ADDRESS);
  static final MethodHandle SHUTDOWN = link("idgen_shutdown", FunctionDescriptor.ofVoid(ADDRESS));
  static final MethodHandle CLOSE = link("idgen_close", FunctionDescriptor.ofVoid(ADDRESS));
  static final MethodHandle TIMESTAMP =
      link("idgen_timestamp", FunctionDescriptor.of(JAVA_LONG, JAVA_LONG));
  private static final MethodHandle ERROR_MESSAGE =
      link("idgen_error_message", FunctionDescriptor.of(ADDRESS));

  private Libidgen() {}

  private static MethodHandle link(String name, FunctionDescriptor signature) {
    MemorySegment function =
        LIBRARY.find(name).orElseThrow(() -> new UnsatisfiedLinkError("libidgen has no " + name));
    return Linker.nativeLinker().downcallHandle(function, signature);
  }

  /** Links a function that returns an idgen_result. */
  private static MethodHandle fallible(String name, MemoryLayout... arguments) {
    return link(name, FunctionDescriptor.of(JAVA_INT, arguments));
  }

  /** Throws the exception for an idgen_result, unless that is IDGEN_OK. */
  static void check(int result) throws Throwable {
    if (result != 0) {
      throw exceptionFor(result);
    }
  }

  private static RuntimeException exceptionFor(int result) throws Throwable {
    MemorySegment text = (MemorySegment) ERROR_MESSAGE.invokeExact();
    String message = text.reinterpret(Integer.MAX_VALUE).getString(0);

    return switch (result) {
      case 1 -> new IdgenException(Reason.NO_LEASE, message);
      case 2 -> new IdgenException(Reason.CLOCK_BEHIND, message);
      case 3 -> new IdgenException(Reason.TIME_RANGE, message);
      case 4 -> new IllegalArgumentException(message);
      case 7 -> new IdgenException(Reason.CLOSED, message);
      default -> new IdgenException(Reason.SYSTEM, message);
    };
  }

  /** Lets a caller rethrow what a method handle threw, which is never a checked exception. */
  static RuntimeException unchecked(Throwable thrown) {
    if (thrown instanceof Error error) {
      throw error;
    }
    return (RuntimeException) thrown;
  }
}
