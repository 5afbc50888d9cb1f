"""What a job gives beside its outputs."""

import sys
import warnings
from typing import Any

from ._errors import RangeWarning
from ._library import Pointer, from_text


def statistics(result: Pointer) -> dict[str, Any]:
    """The keys of `castor run --stats`."""
    keys = "seconds setup_seconds rounds dealer_bytes peak_device_bytes slices doubtful replica"
    keys += " match_seconds match_bytes" if result.match_bytes else ""
    parts = [
        {"replica": part.replica, "job": from_text(part.job)}
        for part in result.parts[0 : result.part_count]
    ]
    return {key: getattr(result, key) for key in keys.split()} | {
        "party_bytes": list(result.party_bytes[0 : result.parties]),
        "devices": [from_text(name) for name in result.devices[0 : result.parties]],
        "dealer_device": from_text(result.dealer_device),
        "job": parts[0]["job"],
        "parts": parts,
    }


def warn_if_doubtful(doubtful: bool) -> None:
    """The warning names the line that called this package."""
    if not doubtful:
        return
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_globals.get("__package__") == __package__:
        frame, level = frame.f_back, level + 1
    warnings.warn(
        "the answer may be wrong, since a value in the model came near the end of its range or was "
        "too small to be exact; have the model loaded with calibrate=, or refuse such answers "
        "with strict=True",
        RangeWarning,
        stacklevel=level,
    )
