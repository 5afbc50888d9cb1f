"""Models: loading one as its owner, and what anyone may know of one."""

import functools
import itertools
import json
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol, TypeAlias, TypedDict

import numpy as np

from . import _arrays as arrays
from . import _frames as frames
from ._errors import InvalidError
from ._interrupts import interruptibly
from ._library import (
    AnyPath,
    Pointer,
    check,
    create,
    ffi,
    forbid_core_dumps,
    from_text,
    holding,
    lib,
    to_flag,
    to_integer,
    to_options,
    to_path,
    to_text,
    to_texts,
    wrong_type,
)
from ._progress import Progress


class Serializable(Protocol):
    """An onnx.ModelProto."""

    def SerializeToString(self) -> bytes: ...


Source: TypeAlias = AnyPath | bytes | Serializable
Feed: TypeAlias = Mapping[str, Any]


class ModelOptions(TypedDict, total=False):
    """The flags of `castor model put` that say how a model is read."""

    calibrate: Any
    columns: Iterable[str]
    keep: Mapping[str, str]
    strict: bool
    frac_bits: int
    output_bits: int
    public: Sequence[str]
    public_weights: bool


_ONNX_NAMES = {"float32": "float", "float64": "double", "object": "string"}


def _onnx_name(dtype: int) -> str:
    name = arrays.numpy_type(dtype).name
    return _ONNX_NAMES.get(name, name)


@dataclass(frozen=True)
class NodeArg:
    """An input or output, as onnxruntime describes it. A free size is its name, or None."""

    name: str
    type: str
    shape: list[int | str | None]
    dtype: int = field(repr=False)
    map_keys: list[int | str] | None = field(default=None, repr=False)


def _describe(port: Pointer, map_keys: Pointer = None) -> NodeArg:
    name, tensor = from_text(port.name), f"tensor({_onnx_name(port.dtype)})"
    if map_keys:
        kind = f"seq(map({_onnx_name(map_keys.dtype)},{tensor}))"
        return NodeArg(name, kind, [], port.dtype, arrays.from_array(map_keys).tolist())
    shape: list[int | str | None] = [
        size if size != lib.CASTOR_FREE else from_text(port.dim_names[axis]) or None
        for axis, size in enumerate(port.shape.dims[0 : max(port.shape.rank, 0)])
    ]
    return NodeArg(name, tensor, shape, port.dtype)


def _ports(model: Pointer) -> tuple[list[Pointer], list[Pointer]]:
    return (
        [lib.castor_model_input(model, i) for i in range(lib.castor_model_input_count(model))],
        [lib.castor_model_output(model, i) for i in range(lib.castor_model_output_count(model))],
    )


def _columns(model: Pointer, index: int) -> list[bytes]:
    names = (lib.castor_model_column(model, index, column) for column in itertools.count())
    return [ffi.string(name) for name in itertools.takewhile(bool, names)]


def signature(model: Pointer) -> object:
    """The names and types of a castor_model's inputs and outputs, and its columns, in order."""
    inputs, outputs = _ports(model)
    ports = [[(ffi.string(port.name), port.dtype) for port in each] for each in (inputs, outputs)]
    return ports, [_columns(model, index) for index in range(len(inputs))]


class Model:
    """A castor_model, which this object keeps alive."""

    def __init__(self, pointer: Pointer) -> None:
        inputs, outputs = _ports(pointer)
        self.pointer = pointer
        self.signature = signature(pointer)
        self.inputs = [_describe(port) for port in inputs]
        self.outputs = [
            _describe(port, lib.castor_model_map_keys(pointer, i)) for i, port in enumerate(outputs)
        ]

    @functools.cached_property
    def prompt(self) -> NodeArg | None:
        """A decoder's input of token ids."""
        out = ffi.new("castor_port **")
        return None if lib.castor_model_prompt_input(out, self.pointer) else _describe(out[0])

    @functools.cached_property
    def step_inputs(self) -> list[NodeArg]:
        """Those that each step of a stream takes."""
        if self.prompt:
            return [self.prompt]
        kept = functools.partial(lib.castor_model_keeps_input, self.pointer)
        return [port for index, port in enumerate(self.inputs) if not kept(index)]

    def no_rows(self) -> dict[str, arrays.Array]:
        """The outputs for a table with no rows, which takes no job."""
        report = self.inspect(None, 2)
        if report["problem"]:
            raise InvalidError(report["problem"])
        return {
            port.name: np.empty((0, *shape[1:]), arrays.numpy_type(port.dtype))
            for port, shape in zip(self.outputs, report["output_shapes"], strict=True)
        }

    def take(self, feed: Feed) -> Pointer:
        """The library's arrays for a dict of inputs, in the model's order."""
        return take(self.inputs, feed)

    def inspect(self, shapes: Mapping[str, Sequence[int]] | None, parties: int) -> dict[str, Any]:
        given = ffi.NULL
        if shapes is not None:
            given = ffi.new("castor_shape[]", list(map(_shape, in_order(self.inputs, shapes))))
        count, out = to_integer(parties, "parties"), ffi.new("char **")

        def describe() -> dict[str, Any]:
            check(lib.castor_model_inspect(out, self.pointer, given, count))
            return json.loads(from_text(ffi.gc(out[0], lib.free)))

        return interruptibly(describe, Progress("planning"))


def _shape(sizes: object) -> tuple[int, list[int]]:
    if not isinstance(sizes, Sequence) or len(sizes) > lib.CASTOR_MAX_RANK:
        raise wrong_type("a shape", f"a list of at most {lib.CASTOR_MAX_RANK} sizes", sizes)
    return len(sizes), [to_integer(size, "a size", most=lib.CASTOR_MAX_ELEMENTS) for size in sizes]


def listed(ports: Sequence[NodeArg]) -> str:
    return ", ".join(repr(port.name) for port in ports) or "none"


def in_order(ports: Sequence[NodeArg], feed: Feed) -> list[Any]:
    if not isinstance(feed, Mapping):
        raise wrong_type("the inputs", "a dict by name", feed)
    names = {port.name for port in ports}
    for name in feed:
        if name not in names:
            raise InvalidError(f"there is no input {name!r}; the inputs are {listed(ports)}")
    if missing := [port for port in ports if port.name not in feed]:
        raise InvalidError(f"these inputs are missing: {listed(missing)}")
    return [feed[port.name] for port in ports]


def take(ports: Sequence[NodeArg], *feeds: Feed) -> Pointer:
    """The library's arrays for each of these dicts of inputs in turn."""
    values = [
        arrays.to_values(given, port.dtype, f"input {port.name!r}")
        for feed in feeds
        for port, given in zip(ports, in_order(ports, feed), strict=True)
    ]
    return arrays.to_arrays([port.dtype for port in ports] * len(feeds), values)


def _kept(keep: object) -> tuple[Pointer, int]:
    if not isinstance(keep, Mapping):
        raise wrong_type("keep", "a dict of inputs by output", keep)
    pairs = [[to_text(name, "each name in keep") for name in pair] for pair in keep.items()]
    if not all(map(all, pairs)):
        raise wrong_type("each name in keep", "a str", None)
    return holding(ffi.new("castor_kept[]", pairs), pairs), len(pairs)


def load(
    source: Source, options: ModelOptions, prepare: Callable[[Model], None] | None = None
) -> Model:
    """`prepare` may change the model before it is calibrated."""
    if unknown := options.keys() - ModelOptions.__optional_keys__:
        raise InvalidError(f"there is no option {min(unknown)!r}")
    forbid_core_dumps()
    flags, samples = 0, options.get("calibrate")
    if samples is not None:
        flags |= lib.CASTOR_WILL_CALIBRATE
    if to_flag(options.get("public_weights", False), "public_weights"):
        flags |= lib.CASTOR_PUBLIC_WEIGHTS
    output_bits = 0
    if "output_bits" in options:
        output_bits = to_integer(options["output_bits"], "output_bits") or lib.CASTOR_WHOLE_OUTPUTS
    names, name_count = to_texts(options.get("public"), "public")
    kept, kept_count = _kept(options.get("keep", {}))
    settings = to_options(
        "castor_model_options",
        frac_bits=to_integer(options.get("frac_bits", 0), "frac_bits"),
        flags=flags,
        output_bits=output_bits,
        strict=to_flag(options.get("strict", False), "strict"),
        public_names=names,
        public_name_count=name_count,
        kept=kept,
        kept_count=kept_count,
    )
    model = Model(interruptibly(lambda: _read(source, settings), Progress("reading the model")))
    if options.get("columns") is not None:
        check(
            lib.castor_model_name_columns(model.pointer, *to_texts(options["columns"], "columns"))
        )
    if prepare:
        prepare(model)
    if samples is not None:
        _calibrate(model, samples)
    return model


def _read(source: object, options: Pointer) -> Pointer:
    free = lib.castor_model_free
    if isinstance(source, str | os.PathLike):
        path = to_text(to_path(source, "the model"), "the model's path")
        return create("castor_model", lib.castor_model_load_with, path, options, free=free)
    if hasattr(source, "SerializeToString"):
        source = source.SerializeToString()
    if not isinstance(source, bytes | bytearray | memoryview):
        raise wrong_type("the model", "a path, bytes or a ModelProto", source)
    data = bytes(source)
    return create("castor_model", lib.castor_model_parse_with, data, len(data), options, free=free)


def _samples(model: Model, samples: Any) -> tuple[Pointer, int, int]:
    """The arrays, how many sets they make, and how many are in each."""
    if frames.is_frame(samples):
        batch = frames.match(samples, model.pointer)
        frames.tell_note(batch)
        return holding(batch.inputs, batch), 1, batch.input_count
    if isinstance(samples, Mapping):
        samples = [samples]
    if isinstance(samples, list) and all(isinstance(each, Mapping) for each in samples):
        return take(model.inputs, *samples), len(samples), len(model.inputs)
    ports = [model.prompt] if model.prompt else model.inputs
    if len(ports) != 1:
        raise wrong_type("calibrate", "a DataFrame, a dict of inputs or a list of dicts", samples)
    return take(ports, {ports[0].name: samples}), 1, 1


def _calibrate(model: Model, samples: Any) -> None:
    """A model that gets its own samples wrong is refused."""
    given, sets, count = _samples(model, samples)

    def calibrate() -> None:
        check(lib.castor_model_calibrate(model.pointer, given, count * sets))
        for index in range(sets):
            check(lib.castor_model_check(ffi.NULL, model.pointer, given + index * count, count))

    interruptibly(calibrate, Progress("calibrating"))
