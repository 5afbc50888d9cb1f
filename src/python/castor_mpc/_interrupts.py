"""Calls into the library that Ctrl-C can end.

Python handles signals on the main thread, and not while that is inside C. So the main thread
hands its calls to a worker, and waits.
"""

import os
import threading
from collections.abc import Callable
from concurrent.futures import Future
from queue import SimpleQueue
from typing import Any, TypeAlias, TypeVar

from ._progress import Progress

T = TypeVar("T")
_Inbox: TypeAlias = SimpleQueue[tuple[Callable[[], Any], Future[Any]]]

_DRAW_SECONDS = 0.1
_idle: list[_Inbox] = []
os.register_at_fork(after_in_child=_idle.clear)


def _perform(inbox: _Inbox) -> None:
    function, outcome = inbox.get()
    try:
        result = function()
    except BaseException as error:
        _idle.append(inbox)
        outcome.set_exception(error)
    else:
        _idle.append(inbox)
        outcome.set_result(result)


def _work(inbox: _Inbox) -> None:
    while True:
        _perform(inbox)


def _idle_worker() -> _Inbox:
    if _idle:
        return _idle.pop()
    inbox: _Inbox = SimpleQueue()
    threading.Thread(target=_work, args=(inbox,), name="castor", daemon=True).start()
    return inbox


def interruptibly(
    function: Callable[[], T], progress: Progress, cancel: Callable[[], None] | None = None
) -> T:
    """If a signal's handler raises, calls `cancel` and leaves `function` to end by itself.

    So `function` must own all that the library reads.
    """
    if threading.current_thread() is not threading.main_thread():
        return function()
    outcome: Future[T] = Future()
    ended = threading.Lock()
    ended.acquire()
    outcome.add_done_callback(lambda _: ended.release())
    try:
        _idle_worker().put((function, outcome))
        while not ended.acquire(timeout=_DRAW_SECONDS):
            progress.draw()
    except BaseException:
        if cancel:
            cancel()
        raise
    finally:
        progress.clear()
    return outcome.result()
