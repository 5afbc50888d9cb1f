"""Joint jobs: several users give the inputs, and chosen ones get the outputs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from . import _arrays as arrays
from . import _frames as frames
from ._errors import InvalidError
from ._library import (
    Pointer,
    check,
    create,
    ffi,
    holding,
    lib,
    to_list,
    to_options,
    to_text,
    to_texts,
    wrong_type,
)
from ._models import Model
from ._results import statistics, warn_if_doubtful

if TYPE_CHECKING:
    from ._cluster import Cluster


@dataclass(frozen=True)
class JointResult:
    """What one user gets of a joint job."""

    outputs: dict[str, arrays.Array]
    rows: arrays.Array | None
    """Which of the user's own rows were matched by id, counted from 0."""
    frame: Any
    """If the user gave a DataFrame: the outputs that have rows, under those rows' index."""
    stats: dict[str, Any]


def _rules(users: object, what: str) -> tuple[Pointer, int]:
    """As the values of --from or --to."""
    if not isinstance(users, Mapping):
        raise wrong_type(what, "a dict of users by port", users)
    lists = {ports: to_list(names, what) for ports, names in users.items()}
    if not all(isinstance(each, str) for key, names in lists.items() for each in [key, *names]):
        raise InvalidError(f"{what} must name ports and users with str")
    return to_texts([f"{ports}={','.join(names)}" for ports, names in lists.items()], what)


def set_policy(model: Model, client: Pointer, providers: object, recipients: object) -> None:
    rules = *_rules(providers or {}, "providers"), *_rules(recipients or {}, "recipients")
    check(lib.castor_model_set_policy(model.pointer, client, *rules))


def _own_inputs(part: Pointer, own: Model, given: Any, ids: object) -> tuple[Pointer, Pointer, int]:
    """The arrays, the ids and their count."""
    if not frames.is_frame(given):
        if isinstance(ids, str):
            raise InvalidError("id names a column of a DataFrame; with arrays, it lists the ids")
        texts, count = (ffi.NULL, 0) if ids is None else to_texts(ids, "the ids")
        return own.take({} if given is None else given), texts, count
    if not isinstance(ids, str | None):
        raise wrong_type("id", "the name of a column", ids)
    if part.input_count == 0:
        raise InvalidError("the model's policy takes no input from you, so give no table")
    batch = frames.match(given, part.whole, ids, parts=part.inputs, part_count=part.input_count)
    frames.tell_note(batch)
    return holding(batch.inputs, batch), batch.ids, batch.rows if batch.ids else 0


def _collect(own: Model, result: Pointer, given: Any) -> JointResult:
    outputs = {
        port.name: arrays.from_array(result.outputs[i]) for i, port in enumerate(own.outputs)
    }
    count = ffi.new("size_t *")
    places = lib.castor_result_rows(result, count)
    rows = np.frombuffer(ffi.buffer(places, 8 * count[0]), np.int64).copy() if places else None
    by_row = {
        name: values
        for i, (name, values) in enumerate(outputs.items())
        if lib.castor_result_has_rows(result, i)
    }
    frame = None
    if by_row and frames.is_frame(given):
        frame = frames.from_outputs(by_row, given.index if rows is None else given.index[rows])
    return JointResult(outputs, rows, frame, statistics(result))


def run(
    cluster: "Cluster",
    name: str,
    given: Any,
    ids: str | Sequence[str] | None,
    upload: str | None,
    meeting: Mapping[str, object],
    options: Pointer,
) -> JointResult:
    text, pinned = to_text(name, "the model's name"), to_text(upload, "upload")
    part = cluster._use(
        lambda client: create(
            "castor_joint_part",
            lib.castor_client_describe_part,
            *(client, text, pinned),
            free=lib.castor_joint_part_free,
        )
    )
    own = Model(holding(part.own, part))
    inputs, texts, count = _own_inputs(part, own, given, ids)
    # The columns have been found by that upload's names.
    joint = to_options(
        "castor_joint_options",
        ids=texts,
        id_count=count,
        upload=holding(part.upload, part),
        **meeting,
    )
    result = cluster._use(
        lambda client: create(
            "castor_result",
            lib.castor_client_run_joint,
            *(client, text, inputs, len(own.inputs), joint, options),
            free=lib.castor_result_free,
        )
    )
    warn_if_doubtful(result.doubtful)
    return _collect(own, result, given)
