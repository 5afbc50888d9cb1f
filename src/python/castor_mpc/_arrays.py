"""NumPy's arrays as the library's, and back."""

from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from ._errors import InvalidError, WrongTypeError
from ._library import Pointer, ffi, from_text, holding, lib

Array: TypeAlias = NDArray[Any]

# A double holds every integer up to this one.
EXACT_INTEGERS = 2**53


def numpy_type(dtype: int) -> np.dtype[Any]:
    text = dtype == lib.CASTOR_TEXT
    return np.dtype(object if text else from_text(lib.castor_dtype_name(dtype)))


def as_array(given: object, what: str) -> Array:
    """Anything that NumPy takes, within the limits on an input. Masked elements become NaN."""
    try:
        array = np.asanyarray(given)
    except (TypeError, ValueError) as error:
        raise InvalidError(f"{what} is no array: {error}") from error
    if array.size > lib.CASTOR_MAX_INPUT_ELEMENTS:
        raise InvalidError(f"{what} has over {lib.CASTOR_MAX_INPUT_ELEMENTS} elements")
    if np.ma.is_masked(array):
        if array.dtype.kind not in "biuf":
            raise InvalidError(f"{what} has masked elements")
        return np.ma.filled(array.astype(np.float64), np.nan)
    return np.asarray(array)


def _code_points(array: Array, what: str) -> Array:
    if array.dtype.kind in "OT" and all(isinstance(each, str) for each in array.flat):
        array = array.astype(object).astype(str)
    if array.dtype.kind != "U":
        raise WrongTypeError(f"{what} must hold only str, and its type is {array.dtype}")
    width = max(array.dtype.itemsize // 4, 1)
    if array.size * width > lib.CASTOR_MAX_INPUT_ELEMENTS:
        raise InvalidError(f"{what} has over {lib.CASTOR_MAX_INPUT_ELEMENTS} characters")
    return array.astype(f"=U{width}", order="C")[..., None].view(np.uint32)


def _numbers(array: Array, dtype: np.dtype[Any], what: str) -> Array:
    """They are rounded to a float type, and must be exact for any other, as in a file."""
    if array.dtype.kind not in "biuf":
        raise WrongTypeError(f"{what} must hold {dtype} numbers, and its type is {array.dtype}")
    with np.errstate(all="ignore"):
        converted = array.astype(dtype, copy=False)
    if dtype.kind == "f":
        return converted
    if converted is not array and not np.array_equal(converted, array):
        raise InvalidError(f"{what} must be {dtype}, and has a value that does not fit that type")
    if (
        dtype.itemsize == 8
        and array.size
        and max(int(array.max()), -int(array.min())) > EXACT_INTEGERS
    ):
        raise InvalidError(f"{what} has an integer beyond 2^53")
    return converted


def to_values(given: object, dtype: int, what: str) -> Array:
    """A copy in the library's layout, so that no other thread can change or free it."""
    array = as_array(given, what)
    text = dtype == lib.CASTOR_TEXT
    array = _code_points(array, what) if text else _numbers(array, numpy_type(dtype), what)
    if array.ndim > lib.CASTOR_MAX_RANK:
        raise InvalidError(f"{what} has over {lib.CASTOR_MAX_RANK} axes")
    return array.astype(np.float64, order="C")


def to_arrays(dtypes: Sequence[int], values: Sequence[Array]) -> Pointer:
    """A C array of castor_array, over the results of to_values."""
    buffers = [ffi.from_buffer("double[]", each) for each in values]
    fields = [
        (dtype, (each.ndim, each.shape), buffer)
        for dtype, each, buffer in zip(dtypes, values, buffers, strict=True)
    ]
    return holding(ffi.new("castor_array[]", fields), buffers)


def from_array(array: Pointer) -> Array:
    """A copy, in the type that onnxruntime would give."""
    shape = tuple(array.shape.dims[0 : array.shape.rank])
    count = lib.castor_shape_count(ffi.addressof(array.shape))
    values = np.frombuffer(ffi.buffer(array.values, 8 * count), np.float64).reshape(shape)
    if array.dtype != lib.CASTOR_TEXT:
        return values.astype(numpy_type(array.dtype))
    if shape[-1] == 0:
        return np.full(shape[:-1], "", object)
    return values.astype(np.uint32).view(f"=U{shape[-1]}")[..., 0].astype(object)
