"""Running a stored model, with onnxruntime's calls."""

import threading
import uuid
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, Unpack

from . import _arrays as arrays
from . import _frames as frames
from . import _generation as generation
from . import _partitions as partitions
from ._errors import InvalidError
from ._library import (
    Pointer,
    create,
    holding,
    lib,
    to_flag,
    to_integer,
    to_list,
    to_number,
    to_options,
    to_text,
    wrong_type,
)
from ._models import Feed, Model, NodeArg, listed, signature
from ._results import statistics, warn_if_doubtful
from ._streams import Stream

if TYPE_CHECKING:
    from ._cluster import Cluster


class Session:
    """A model on a cluster, from `Cluster.session`. Any number of threads may use it at once."""

    def __init__(self, cluster: "Cluster", name: str, settings: dict[str, Any]) -> None:
        self.name = name
        self._cluster = cluster
        self._settings = {
            "strict": to_flag(settings.get("strict", False), "strict"),
            "slice_rows": to_integer(settings.get("slice_rows", 0), "slice_rows"),
        }
        self._latest = threading.local()
        self._described: Model | None = None

    @property
    def _model(self) -> Model:
        """Fetched at first use, so that a scheduler with no key can unpickle a session."""
        self._described = model = self._described or self._cluster._describe(self.name)
        return model

    def get_inputs(self) -> list[NodeArg]:
        return list(self._model.inputs)

    def get_outputs(self) -> list[NodeArg]:
        return list(self._model.outputs)

    @property
    def stats(self) -> dict[str, Any] | None:
        """The time and traffic of the calling thread's latest job, or None before its first."""
        return getattr(self._latest, "stats", None)

    def run(
        self, output_names: Sequence[str] | None, input_feed: Feed, run_options: object = None
    ) -> list[Any]:
        """The outputs named, or all of them, for a dict of inputs. Ignores `run_options`."""
        _choose(self._model.outputs, output_names)
        model, result = self._job(lambda model: self._run(model, model.take(input_feed)))
        chosen = _choose(model.outputs, output_names)
        return [_output(model.outputs[index], result.outputs[index]) for index in chosen]

    def predict(self, frame: Any) -> Any:
        """Scores a pandas or Dask DataFrame, and gives one of the same kind and index."""
        if partitions.is_partitioned(frame):
            return partitions.predict(frame, self)
        if not frames.is_frame(frame):
            raise wrong_type("the table", "a DataFrame", frame)
        if len(frame) == 0:
            return frames.from_outputs(self._model.no_rows(), frame.index)

        def run(model: Model) -> Pointer:
            batch = frames.match(frame, model.pointer)
            frames.tell_note(batch)
            return self._run(model, holding(batch.inputs, batch))

        model, result = self._job(run)
        outputs = {
            port.name: arrays.from_array(result.outputs[index])
            for index, port in enumerate(model.outputs)
        }
        return frames.from_outputs(outputs, frame.index)

    def stream(self, *, max_context: int = 0, idle_seconds: float = 0) -> Stream:
        """A job of many steps, for a model that was stored with `keep`, or a decoder."""
        return Stream(
            self,
            strict=self._settings["strict"],
            max_context=to_integer(max_context, "max_context"),
            idle_seconds=to_number(idle_seconds, "idle_seconds"),
        )

    def generate(
        self,
        prompt: Any,
        *,
        max_tokens: int,
        tokenizer: Any = None,
        stop: Sequence[int | str] | int | str = (),
        **sampling: Unpack[generation.Sampling],
    ) -> Iterator[Any]:
        """Yields the text that follows a prompt, or with no tokenizer each token's id.

        A prompt is a str or a list of ids. A matrix of ids gives an array of ids at each step.
        """
        ends = [stop] if isinstance(stop, int) else to_list(stop, "stop")
        if tokenizer is None:
            if isinstance(prompt, str):
                raise InvalidError("a prompt that is a str needs a tokenizer")
            return generation.generate_ids(self, prompt, max_tokens, ends, sampling)
        words = generation.Vocabulary(tokenizer)
        ids = words.encode(prompt) if isinstance(prompt, str) else to_list(prompt, "the prompt")
        ids, ends = [to_integer(each, "a token's id") for each in ids], words.stop_ids(ends)
        tokens = generation.generate_ids(self, ids, max_tokens, ends, sampling)
        return words.pieces(ids, tokens, ends)

    def _job(self, run: Callable[[Model], Pointer]) -> tuple[Model, Pointer]:
        """Inputs go by position, so a job on a replacement with other ports must run again."""
        while True:
            model = self._model
            result = run(model)
            if signature(result.model) == model.signature:
                self._latest.stats = statistics(result)
                warn_if_doubtful(result.doubtful)
                return model, result
            self._described = None

    def _run(self, model: Model, inputs: Pointer) -> Pointer:
        name = to_text(self.name, "the model's name")
        options = to_options("castor_run_options", **self._settings)
        arguments = name, inputs, len(model.inputs), options
        free = lib.castor_result_free
        return self._cluster._use(
            lambda client: create(
                "castor_result", lib.castor_client_run, client, *arguments, free=free
            )
        )

    def __reduce__(self) -> tuple[Any, ...]:
        return Session, (self._cluster, self.name, self._settings)

    def __dask_tokenize__(self) -> str:
        """Never the same twice, since the stored model may have been replaced."""
        return uuid.uuid4().hex


def _choose(outputs: list[NodeArg], wanted: object) -> list[int]:
    names = [port.name for port in outputs]
    chosen = to_list(wanted, "output_names") or names
    for name in chosen:
        if not isinstance(name, str) or name not in names:
            raise InvalidError(f"there is no output {name!r}; the outputs are {listed(outputs)}")
    return [names.index(name) for name in chosen]


def _output(port: NodeArg, array: Pointer) -> Any:
    values = arrays.from_array(array)
    if port.map_keys is None:
        return values
    if values.shape[-1:] != (len(port.map_keys),):
        raise InvalidError(f"output {port.name!r} does not have one column for each of its keys")
    rows = values.reshape(-1, len(port.map_keys)).tolist()
    # onnxruntime's dicts are in the order of their keys.
    return [dict(sorted(zip(port.map_keys, row, strict=True))) for row in rows]
