"""A progress bar for long work, in a terminal or a notebook."""

import sys
import time

from ._library import ffi, lib

_DELAY_SECONDS = 0.5
_WIDTH = 24
_STAGES = {
    lib.CASTOR_UPLOADING: "uploading",
    lib.CASTOR_COMPUTING: "computing",
    lib.CASTOR_MATCHING: "matching the ids",
}


class Progress:
    """Any thread may report. The main thread draws, and only once the work has taken a while."""

    def __init__(self, label: str = "waiting for the cluster") -> None:
        self._state: tuple[str, float | None] = (label, None)
        self._began = time.monotonic()
        self._drawn = 0

    def report(self, label: str, done: float | None = None) -> None:
        self._state = (label, done)

    def draw(self) -> None:
        seconds = time.monotonic() - self._began
        if seconds < _DELAY_SECONDS or not _is_watched():
            return
        label, done = self._state
        bar = "" if done is None else f" [{'#' * int(done * _WIDTH):.<{_WIDTH}}] {done:4.0%}"
        line = f"castor: {label}{bar} {seconds:.0f} s".ljust(self._drawn)
        print(f"\r{line}", end="", file=sys.stderr, flush=True)
        self._drawn = len(line)

    def clear(self) -> None:
        if self._drawn:
            print(f"\r{'':{self._drawn}}\r", end="", file=sys.stderr, flush=True)


def _is_watched() -> bool:
    stream = sys.stderr
    if stream is None or stream.closed:
        return False
    return stream.isatty() or type(stream).__module__.startswith("ipykernel")


class Reporter:
    """Passes one client's reports to the Progress of its current call."""

    def __init__(self) -> None:
        self.progress = Progress()
        self.callback = ffi.callback("castor_progress *", self._report)

    def _report(self, _context: object, stage: int, done: float) -> None:
        if stage in _STAGES:
            self.progress.report(_STAGES[stage], done)
        elif stage == lib.CASTOR_MEETING:
            self.progress.report("waiting for the other users")
