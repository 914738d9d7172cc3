"""64-bit, time-ordered, fleet-wide unique IDs, from libidgen."""

from datetime import UTC, datetime, timedelta

from ._errors import ClockBehindError, ClosedError, Error, NoLeaseError, TimeRangeError
from ._native import Generator, from_text, hide, reveal, to_text
from ._native import unix_ms as _unix_ms

__all__ = [
    "ClockBehindError",
    "ClosedError",
    "Error",
    "Generator",
    "NoLeaseError",
    "TimeRangeError",
    "from_text",
    "hide",
    "reveal",
    "timestamp",
    "to_text",
]

_UNIX_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def timestamp(id: int) -> datetime:
    """Return the time at which an ID was made, in UTC."""
    return _UNIX_EPOCH + timedelta(milliseconds=_unix_ms(id))
