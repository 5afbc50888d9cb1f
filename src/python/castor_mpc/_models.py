"""Models: loading one as its owner, and what anyone may know of one."""

import json
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol, TypeAlias, TypedDict

from . import _arrays as arrays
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


def signature(model: Pointer) -> object:
    """The names and types of a castor_model's inputs and outputs, in order."""
    return [[(ffi.string(port.name), port.dtype) for port in ports] for ports in _ports(model)]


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


def load(source: Source, options: ModelOptions, flags: int = 0) -> Model:
    if unknown := options.keys() - ModelOptions.__optional_keys__:
        raise InvalidError(f"there is no option {min(unknown)!r}")
    forbid_core_dumps()
    samples = options.get("calibrate")
    if samples is not None:
        flags |= lib.CASTOR_WILL_CALIBRATE
    if to_flag(options.get("public_weights", False), "public_weights"):
        flags |= lib.CASTOR_PUBLIC_WEIGHTS
    output_bits = 0
    if "output_bits" in options:
        output_bits = to_integer(options["output_bits"], "output_bits") or lib.CASTOR_WHOLE_OUTPUTS
    names, name_count = to_texts(options.get("public"), "public")
    settings = to_options(
        "castor_model_options",
        frac_bits=to_integer(options.get("frac_bits", 0), "frac_bits"),
        flags=flags,
        output_bits=output_bits,
        strict=to_flag(options.get("strict", False), "strict"),
        public_names=names,
        public_name_count=name_count,
    )
    model = Model(interruptibly(lambda: _read(source, settings), Progress("reading the model")))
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


def _calibrate(model: Model, samples: Any) -> None:
    """A model that gets its own samples wrong is refused."""
    if isinstance(samples, Mapping):
        samples = [samples]
    elif not isinstance(samples, list) or not all(isinstance(each, Mapping) for each in samples):
        if len(model.inputs) != 1:
            raise wrong_type("calibrate", "a dict of inputs, or a list of those", samples)
        samples = [{model.inputs[0].name: samples}]
    given, count = take(model.inputs, *samples), len(model.inputs)

    def calibrate() -> None:
        check(lib.castor_model_calibrate(model.pointer, given, count * len(samples)))
        for index in range(len(samples)):
            check(lib.castor_model_check(ffi.NULL, model.pointer, given + index * count, count))

    interruptibly(calibrate, Progress("calibrating"))
