"""pandas' DataFrames as the library's tables, and outputs as DataFrames."""

import functools
import logging
import sys
from collections.abc import Mapping
from typing import Any, TypeAlias

import numpy as np

from . import _arrays as arrays
from ._errors import InvalidError
from ._library import Pointer, check, create, ffi, from_text, lib, to_options, to_text, wrong_type

Frame: TypeAlias = Any


def is_frame(given: object) -> bool:
    """Whoever has one has imported pandas, which castor does not need otherwise."""
    return "pandas" in sys.modules and isinstance(given, sys.modules["pandas"].DataFrame)


def _numbers(column: Any) -> arrays.Array | None:
    """None unless doubles hold the column exactly."""
    if column.dtype.kind not in "biuf":
        return None
    values: arrays.Array = column.to_numpy(np.float64, copy=True, na_value=np.nan)
    inexact = column.dtype.kind != "f" and (np.abs(values) >= arrays.EXACT_INTEGERS).any()
    return None if inexact else np.ascontiguousarray(values)


def _texts(column: Any, what: str) -> tuple[arrays.Array, list[Pointer]]:
    """The address of each cell's text, or 0 if it is missing, and the texts themselves."""
    try:
        codes, distinct = column.factorize()
    except (TypeError, NotImplementedError) as error:
        raise InvalidError(f"{what} holds neither numbers nor texts") from error
    texts = [
        to_text(each.decode(errors="surrogateescape") if type(each) is bytes else str(each), what)
        for each in distinct
    ]
    addresses = [int(ffi.cast("uintptr_t", text)) for text in [*texts, ffi.NULL]]
    return np.array(addresses, np.uintp)[codes], texts


def _cells(kind: str, values: arrays.Array, rows: int, what: str) -> Pointer:
    """The library reads `rows` of them, and another thread may have changed the frame since."""
    if values.shape != (rows,):
        raise InvalidError(f"{what} does not have one value for each of the table's {rows} rows")
    return ffi.from_buffer(f"{kind}[]", values)


def _add_column(table: Pointer, rows: int, name: str | None, column: Any, is_id: bool) -> object:
    """Returns what the table borrows."""
    what, title = f"column {column.name!r}", to_text(name, "a column's name")
    if is_id and column.dtype.kind == "f":
        raise InvalidError(f"{what} holds floats, and ids must be texts or integers")
    numbers = None if is_id else _numbers(column)
    if numbers is not None:
        check(lib.castor_table_add_numbers(table, title, _cells("double", numbers, rows, what)))
        return numbers
    addresses, texts = _texts(column, what)
    check(lib.castor_table_add_texts(table, title, _cells("char *", addresses, rows, what)))
    return addresses, texts


def match(frame: Frame, model: Pointer, id_column: str | None = None, **options: object) -> Pointer:
    """A castor_batch. Columns that pandas has only numbered count as having no header."""
    if not is_frame(frame):
        raise wrong_type("the table", "a DataFrame", frame)
    named = not isinstance(frame.columns, sys.modules["pandas"].RangeIndex)
    rows = len(frame)
    table = create("castor_table", lib.castor_table_create, rows, free=lib.castor_table_free)
    borrowed = [
        _add_column(table, rows, str(name) if named else None, column, str(name) == id_column)
        for name, column in frame.items()
    ]
    settings = to_options("castor_table_options", id=to_text(id_column, "id"), **options)
    batch = create(
        "castor_batch", lib.castor_table_match, table, model, settings, free=lib.castor_batch_free
    )
    ffi.release(table)
    del borrowed
    return batch


@functools.lru_cache(maxsize=256)
def _tell_once(note: str) -> None:
    logging.getLogger(__package__).warning("castor: %s", note)


def tell_note(batch: Pointer) -> None:
    """Logs which columns were skipped, or taken by position."""
    if note := from_text(batch.note):
        _tell_once(note)


def from_outputs(outputs: Mapping[str, arrays.Array], index: Any) -> Frame:
    """The columns have the names that `castor run --format csv` gives them."""
    pandas, blocks = sys.modules["pandas"], []
    for name, values in outputs.items():
        if values.shape[:1] != (len(index),):
            raise InvalidError(
                f"output {name!r} does not have a row for each row of the table; use run()"
            )
        places = ["".join(f"[{i}]" for i in place) for place in np.ndindex(values.shape[1:])]
        names = [name] if len(places) == 1 else [name + place for place in places]
        dtype = str if values.dtype == object else values.dtype
        blocks.append(pandas.DataFrame(values.reshape(len(index), len(names)), None, names, dtype))
    return (
        pandas.concat(blocks, axis=1).set_axis(index) if blocks else pandas.DataFrame(index=index)
    )
