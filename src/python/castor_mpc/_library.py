"""libcastor, and the checks on all that crosses into it."""

import numbers
import operator
import os
import resource
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, TypeAlias

from . import _errors as errors
from ._native.declarations import ffi

__all__ = ["ffi", "lib"]

NATIVE = Path(__file__).with_name("_native")
lib: Any = ffi.dlopen(str(NATIVE / "libcastor.so.0"))

Pointer: TypeAlias = Any
AnyPath: TypeAlias = str | os.PathLike[str]

_ERRORS: dict[int, type[errors.Error]] = {
    lib.CASTOR_INVALID: errors.InvalidError,
    lib.CASTOR_NO_MEMORY: errors.NoMemoryError,
    lib.CASTOR_IO: errors.FileError,
    lib.CASTOR_DEVICE: errors.DeviceError,
    lib.CASTOR_NETWORK: errors.NetworkError,
    lib.CASTOR_DENIED: errors.DeniedError,
    lib.CASTOR_BUSY: errors.BusyError,
    lib.CASTOR_CANCELLED: errors.CancelledError,
}


def check(status: int) -> None:
    """Raises what a call returned. The message is the calling thread's."""
    if status != lib.CASTOR_OK:
        raise _ERRORS[status](from_text(lib.castor_error()))


def create(
    kind: str, function: Callable[..., int], *arguments: object, free: Callable[[Pointer], None]
) -> Pointer:
    """Calls a function whose first parameter gets a new object, which is freed with the result."""
    out = ffi.new(f"{kind} **")
    check(function(out, *arguments))
    return ffi.gc(out[0], free)


def forbid_core_dumps() -> None:
    """A dump of this process would hold keys, weights and inputs."""
    resource.setrlimit(resource.RLIMIT_CORE, (0, resource.getrlimit(resource.RLIMIT_CORE)[1]))


def wrong_type(what: str, expected: str, found: object) -> errors.WrongTypeError:
    return errors.WrongTypeError(f"{what} must be {expected}, not {type(found).__name__}")


def from_text(pointer: Pointer) -> str:
    return ffi.string(pointer).decode(errors="replace") if pointer else ""


def to_text(value: object, what: str) -> Pointer:
    """A C string. None gives NULL."""
    if value is None:
        return ffi.NULL
    if not isinstance(value, str):
        raise wrong_type(what, "a str", value)
    if "\0" in value:
        raise errors.InvalidError(f"{what} has a NUL character")
    try:
        return ffi.new("char[]", value.encode(errors="surrogateescape"))
    except UnicodeError as error:
        raise errors.InvalidError(f"{what} is not valid Unicode") from error


def to_list(values: object, what: str) -> list[Any]:
    """A lone str is a list of one, and None an empty list."""
    if values is None or isinstance(values, str):
        return [] if values is None else [values]
    if not isinstance(values, Iterable):
        raise wrong_type(what, "a list", values)
    return list(values)


def holding(pointer: Pointer, *others: object) -> Pointer:
    """The same pointer, which keeps alive the objects that its memory points into."""
    return ffi.gc(pointer, lambda _, kept=others: None)


def to_texts(values: object, what: str) -> tuple[Pointer, int]:
    """A C array of strings, and its length."""
    texts = [to_text(value, f"each of {what}") for value in to_list(values, what)]
    if not all(texts):
        raise wrong_type(f"each of {what}", "a str", None)
    return holding(ffi.new("char *[]", texts), texts), len(texts)


def to_path(value: object, what: str) -> str:
    """An absolute path, which stays right if the process changes its folder."""
    if not isinstance(value, str | os.PathLike):
        raise wrong_type(what, "a path", value)
    return os.path.join(os.getcwd(), os.fsdecode(value))


def to_integer(value: Any, what: str, least: int = 0, most: int = 2**31 - 1) -> int:
    try:
        number = operator.index(value)
    except TypeError:
        raise wrong_type(what, "an int", value) from None
    if not least <= number <= most:
        raise errors.InvalidError(f"{what} must be from {least} to {most}")
    return number


def to_number(value: object, what: str) -> float:
    if not isinstance(value, numbers.Real):
        raise wrong_type(what, "a number", value)
    if not 0 <= value <= 2**53:  # type: ignore[operator]
        raise errors.InvalidError(f"{what} must be finite, and not negative")
    return float(value)


def to_flag(value: object, what: str) -> bool:
    """Strict, since public_weights="no" must not publish them."""
    if not isinstance(value, bool):
        raise wrong_type(what, "True or False", value)
    return value


def to_options(kind: str, **fields: object) -> Pointer:
    """One of the structs that start with their own size."""
    return holding(ffi.new(f"{kind} *", {"size": ffi.sizeof(kind), **fields}), fields)
