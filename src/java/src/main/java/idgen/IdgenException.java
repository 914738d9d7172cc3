package idgen;

/** A generator could not make an ID. The message gives the cause. */
public final class IdgenException extends RuntimeException {
  private static final long serialVersionUID = 1L;

  /** The kinds of failure. */
  public enum Reason {
    /** The generator has no lease. A retry may work. */
    NO_LEASE,
    /** The clock is behind the last ID. IDs resume when it catches up. */
    CLOCK_BEHIND,
    /** The clock is outside the range of an ID. */
    TIME_RANGE,
    /** The system refused memory, a file or a thread. */
    SYSTEM,
    /** The generator has been closed. */
    CLOSED
  }

  private final Reason reason;

  IdgenException(Reason reason, String message) {
    super(message);
    this.reason = reason;
  }

  /** Returns the kind of failure. */
  public Reason reason() {
    return reason;
  }
}
