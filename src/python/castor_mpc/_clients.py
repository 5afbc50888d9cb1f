"""The clients of one cluster. A client serves one call at a time, so threads take one each."""

import os
import threading
from collections.abc import Callable
from typing import TypeVar

from ._errors import CancelledError, InvalidError
from ._interrupts import interruptibly
from ._library import Pointer, check, ffi, forbid_core_dumps, lib
from ._progress import Progress, Reporter

T = TypeVar("T")

# Each idle client keeps connections, and a thread of each party.
_MOST_IDLE = 8


class _Client:
    def __init__(self, open_client: Callable[[Pointer], int]) -> None:
        forbid_core_dumps()
        out = ffi.new("castor_client **")
        check(open_client(out))
        self.pointer = out[0]
        self.interrupted = False
        self.reporter = Reporter()
        lib.castor_client_on_progress(self.pointer, self.reporter.callback, ffi.NULL)

    def interrupt(self) -> None:
        self.interrupted = True
        lib.castor_client_interrupt(self.pointer)


class _Call:
    """Whichever of the call and its cancellation comes first, the other sees it."""

    client: _Client | None = None
    cancelled = False


class Clients:
    def __init__(self, open_client: Callable[[Pointer], int]) -> None:
        self._open_client = open_client
        self._process = os.getpid()
        self._changed = threading.Condition()
        self._idle: list[_Client] = []
        self._busy: set[_Client] = set()
        self._closed = False

    def use(self, function: Callable[[Pointer], T]) -> T:
        """Calls `function` with a castor_client that nothing else uses meanwhile."""
        # A fork may have copied the lock while it was held.
        if os.getpid() != self._process:
            raise InvalidError(
                "this process is a fork of one that has used castor's network; start workers "
                "with multiprocessing's 'spawn' or 'forkserver', or fork before the first session"
            )
        call, progress = _Call(), Progress()

        def perform() -> T:
            client = self._take(call)
            try:
                client.reporter.progress = progress
                return function(client.pointer)
            finally:
                self._give_back(call, client)

        return interruptibly(perform, progress, lambda: self._cancel(call))

    def close(self) -> None:
        """Cancels the calls in progress, and waits for them."""
        if os.getpid() != self._process:
            return
        with self._changed:
            self._closed = True
            for client in self._busy:
                client.interrupt()
            self._changed.wait_for(lambda: not self._busy)
            while self._idle:
                lib.castor_client_close(self._idle.pop().pointer)

    def _take(self, call: _Call) -> _Client:
        with self._changed:
            if self._closed:
                raise InvalidError("the cluster or session has been closed")
            if call.cancelled:
                raise CancelledError("cancelled")
            call.client = self._idle.pop() if self._idle else _Client(self._open_client)
            self._busy.add(call.client)
            return call.client

    def _give_back(self, call: _Call, client: _Client) -> None:
        with self._changed:
            call.client = None
            self._busy.remove(client)
            # An interruption that came too late would end the client's next call.
            if client.interrupted or len(self._idle) >= _MOST_IDLE:
                lib.castor_client_close(client.pointer)
            else:
                self._idle.append(client)
            self._changed.notify_all()

    def _cancel(self, call: _Call) -> None:
        with self._changed:
            call.cancelled = True
            if call.client:
                call.client.interrupt()
