"""Scoring a Dask DataFrame: each partition is a job, on whichever replica is least busy."""

import time
from typing import TYPE_CHECKING, Any

from ._errors import BusyError, NetworkError
from ._frames import Frame

if TYPE_CHECKING:
    from ._session import Session

# Dask does not pause between its own retries, and by default makes none.
_PAUSE_SECONDS = 0, 1, 2, 4, 8


def is_partitioned(given: object) -> bool:
    return hasattr(type(given), "map_partitions")


def predict_partition(partition: Frame, session: "Session") -> Frame:
    """A refusal of the values is never tried again, which would tell the parties of it."""
    for pause in _PAUSE_SECONDS:
        try:
            return session.predict(partition)
        except (BusyError, NetworkError):
            time.sleep(pause)
    return session.predict(partition)


def predict(frame: Any, session: "Session") -> Any:
    return frame.map_partitions(predict_partition, session, meta=session.predict(frame._meta))
