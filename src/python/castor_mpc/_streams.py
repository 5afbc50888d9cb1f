"""Streams: jobs of many steps, whose state stays with the parties."""

import weakref
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, Self

from . import _arrays as arrays
from ._errors import InvalidError
from ._library import Pointer, create, lib, to_options, to_text
from ._models import Feed, signature, take
from ._results import statistics, warn_if_doubtful

if TYPE_CHECKING:
    from ._session import Session


def _finish(stream: Pointer) -> Pointer:
    return create("castor_result", lib.castor_stream_finish, stream, free=lib.castor_result_free)


class Stream:
    """From `Session.stream`. The parties wipe its state when it is closed."""

    def __init__(self, session: "Session", **settings: object) -> None:
        name = to_text(session.name, "the model's name")
        options = to_options("castor_stream_options", **settings)
        self._session, self._model = session, session._model
        self._lease = session._cluster._clients.lease(
            lambda client: create(
                "castor_stream",
                lib.castor_stream_open,
                *(client, name, options),
                free=lib.castor_stream_close,
            )
        )
        weakref.finalize(self, self._lease.close)
        self.stats: dict[str, Any] | None = None
        """The time and traffic of the latest step."""

    def step(self, input_feed: Feed) -> dict[str, arrays.Array]:
        """Takes the inputs that are not state, and gives the outputs that are not.

        The state starts as zeros, unless the first step gives every input.
        """
        model = self._model
        whole = isinstance(input_feed, Mapping) and len(input_feed) == len(model.inputs)
        ports = model.inputs if whole else model.step_inputs
        inputs = take(ports, input_feed)

        def step(stream: Pointer) -> Pointer:
            arguments, free = (stream, inputs, len(ports)), lib.castor_result_free
            return create("castor_result", lib.castor_stream_step, *arguments, free=free)

        result = self._lease.use(step, keeping=self)
        if signature(result.model) != model.signature:
            self.close()
            self._session._described = None
            raise InvalidError("the model has been replaced by one with other ports; start again")
        self.stats = statistics(result)
        warn_if_doubtful(result.doubtful)
        return {
            port.name: arrays.from_array(result.outputs[index])
            for index, port in enumerate(model.outputs)
            if not lib.castor_model_keeps_output(model.pointer, index)
        }

    def close(self) -> None:
        self._lease.end(_finish)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
