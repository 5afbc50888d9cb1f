"""Running a stored model, with onnxruntime's calls."""

import threading
import uuid
import warnings
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from . import _arrays as arrays
from ._errors import InvalidError, RangeWarning
from ._library import (
    Pointer,
    create,
    from_text,
    lib,
    to_flag,
    to_integer,
    to_list,
    to_options,
    to_text,
)
from ._models import Feed, Model, NodeArg, listed, signature

if TYPE_CHECKING:
    from ._cluster import Cluster


def statistics(result: Pointer) -> dict[str, Any]:
    """The keys of `castor run --stats`."""
    numbers = "seconds setup_seconds rounds dealer_bytes peak_device_bytes slices doubtful"
    return {key: getattr(result, key) for key in numbers.split()} | {
        "party_bytes": list(result.party_bytes[0 : result.parties]),
        "devices": [from_text(name) for name in result.devices[0 : result.parties]],
        "dealer_device": from_text(result.dealer_device),
    }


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

    def _job(self, run: Callable[[Model], Pointer]) -> tuple[Model, Pointer]:
        """Inputs go by position, so a job on a replacement with other ports must run again."""
        while True:
            model = self._model
            result = run(model)
            if signature(result.model) == model.signature:
                self._note(result)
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

    def _note(self, result: Pointer) -> None:
        self._latest.stats = statistics(result)
        if result.doubtful:
            warnings.warn(
                "the answer may be wrong, since a value in the model came near the end of its "
                "range or was too small to be exact; have the model loaded with calibrate=, or "
                "refuse such answers with strict=True",
                RangeWarning,
                stacklevel=4,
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
