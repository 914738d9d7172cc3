"""The exceptions.  A wrong argument raises ValueError, and a lack of memory, files or threads OSError."""


class Error(Exception):
    """A generator could not make an ID."""


class NoLeaseError(Error):
    """The generator has no lease.  A retry may work."""


class ClockBehindError(Error):
    """The clock is behind the last ID.  IDs resume when it catches up."""


class TimeRangeError(Error):
    """The clock is outside the range of an ID."""


class ClosedError(Error):
    """The generator has been closed."""


# By the values of idgen_result in idgen.h
BY_RESULT: dict[int, type[Exception]] = {
    1: NoLeaseError,
    2: ClockBehindError,
    3: TimeRangeError,
    4: ValueError,
    6: OSError,
    7: ClosedError,
}


def make_error(result: int, message: bytes) -> Exception:
    """Return the exception for a failed call of libidgen."""
    return BY_RESULT.get(result, Error)(message.decode(errors="replace"))
