"""The clients of one cluster. A client serves one call at a time, so threads take one each."""

import os
import threading
import weakref
from collections.abc import Callable
from contextlib import suppress
from typing import TypeVar

from ._errors import CancelledError, Error, InvalidError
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
        self.held: Pointer = None  # what has borrowed it, such as a stream
        self.interrupted = False
        self.reporter = Reporter()
        lib.castor_client_on_progress(self.pointer, self.reporter.callback, ffi.NULL)

    def interrupt(self) -> None:
        self.interrupted = True
        lib.castor_client_interrupt(self.pointer)

    def close(self) -> None:
        if self.held is not None:
            # Otherwise it would wait for the parties, in a finalizer or past Ctrl-C.
            self.interrupt()
            ffi.release(self.held)
        lib.castor_client_close(self.pointer)


class _Call:
    """Whichever of the call and its cancellation comes first, the other sees it."""

    def __init__(self, keeping: object) -> None:
        self.keeping = keeping
        self.client: _Client | None = None
        self.cancelled = False


class Clients:
    def __init__(self, open_client: Callable[[Pointer], int]) -> None:
        self._open_client = open_client
        self._process = os.getpid()
        self._changed = threading.Condition()
        self._idle: list[_Client] = []
        self._busy: set[_Client] = set()
        self._closed = False
        self._leases: weakref.WeakSet[Lease] = weakref.WeakSet()

    def lease(self, borrow: Callable[[Pointer], Pointer]) -> "Lease":
        """A client for just the object that `borrow` makes of it, which `use` then passes on."""
        self._refuse_fork()
        lease = Lease(self._open_client, borrow)
        with self._changed:
            lease._closed = self._closed
            self._leases.add(lease)
        return lease

    def _refuse_fork(self) -> None:
        # A fork may have copied the lock while it was held.
        if os.getpid() != self._process:
            raise InvalidError(
                "this process is a fork of one that has used castor's network; start workers "
                "with multiprocessing's 'spawn' or 'forkserver', or fork before the first session"
            )

    def use(self, function: Callable[[Pointer], T], keeping: object) -> T:
        """Calls `function` with a castor_client that nothing else uses meanwhile.

        The call keeps `keeping` alive, whose finalizer would otherwise wait for it.
        """
        self._refuse_fork()
        call, progress = _Call(keeping), Progress()

        def perform() -> T:
            client = self._take(call)
            try:
                client.reporter.progress = progress
                return function(client.held or client.pointer)
            finally:
                self._give_back(call, client)

        return interruptibly(perform, progress, lambda: self._cancel(call))

    def close(self, wait: bool = True) -> None:
        """Cancels the calls in progress, each of which then closes its own client."""
        if os.getpid() != self._process:
            return
        with self._changed:
            self._closed = True
            for client in self._busy:
                client.interrupt()
            self._changed.wait_for(lambda: not (wait and self._busy))
            while self._idle:
                self._idle.pop().close()
            leases = list(self._leases)
        for lease in leases:
            lease.close()

    def _open(self) -> _Client:
        return _Client(self._open_client)

    def _take(self, call: _Call) -> _Client:
        with self._changed:
            if self._closed:
                raise InvalidError("the cluster, session or stream has been closed")
            if call.cancelled:
                raise CancelledError("cancelled")
            call.client = self._idle.pop() if self._idle else self._open()
            self._busy.add(call.client)
            return call.client

    def _give_back(self, call: _Call, client: _Client) -> None:
        with self._changed:
            call.client = None
            self._busy.remove(client)
            # An interruption that came too late would end the client's next call.
            if client.interrupted or len(self._idle) >= _MOST_IDLE:
                client.close()
            else:
                self._idle.append(client)
            self._changed.notify_all()

    def _cancel(self, call: _Call) -> None:
        with self._changed:
            call.cancelled = True
            if call.client:
                call.client.interrupt()


class Lease(Clients):
    def __init__(
        self, open_client: Callable[[Pointer], int], borrow: Callable[[Pointer], Pointer]
    ) -> None:
        super().__init__(open_client)
        self._borrow = borrow
        self._opened = False

    def end(self, finish: Callable[[Pointer], object]) -> None:
        """Closes it, but first calls `finish`, so that the parties do not log a cancellation."""
        try:
            if self._idle and not self._closed:
                with suppress(Error):
                    self.use(finish, keeping=None)
        finally:
            self.close(wait=False)

    def _open(self) -> _Client:
        if self._opened:
            raise InvalidError("the stream has been cancelled, or another thread is using it")
        client = super()._open()
        try:
            client.held = self._borrow(client.pointer)
        except BaseException:
            client.close()
            raise
        self._opened = True
        return client
