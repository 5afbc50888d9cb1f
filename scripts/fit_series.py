"""Fit the series of src/arith/functions/series.h, and write them to series.c as integers.

Parties must agree on every bit of a coefficient, so the table is committed and never built.
Each function gets the fewest harmonics that meet its tolerance: each costs the dealer 12 bytes.
"""

import math
import subprocess
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

Reals = NDArray[np.float64]
Function = Callable[[Reals], Reals]

TABLE = Path(__file__).resolve().parent.parent / "src/arith/functions/series.c"
SPAN = 256
MAX_HARMONICS = 16
COEFFICIENT_BITS = 27
LEVEL_BITS = 12  # so that a level is whole at every scale
LARGEST_COEFFICIENT = 4
MANTISSAS = (0.93, 4.01)


@dataclass(frozen=True)
class Target:
    name: str
    function: Function
    tolerance: float
    slope: float = 0
    edge: float = 0  # 0 for a function of a mantissa
    relative: bool = False


@dataclass(frozen=True)
class Fit:
    turns: int
    level: float
    coefficients: Reals
    error: float


def erf(x: Reals) -> Reals:
    return np.array([math.erf(point) for point in x])


def gelu_tanh(x: Reals) -> Reals:
    return x / 2 * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3)))


TARGETS = [
    Target("sigmoid", lambda x: 1 / (1 + np.exp(-x)), 1.5e-5, 1 / 32, 11.25),
    Target("tanh", np.tanh, 1.5e-5, 1 / 8, 6),
    Target("erf", erf, 5e-6, 1 / 4, 3.25),
    Target("gelu", lambda x: x / 2 * (1 + erf(x / math.sqrt(2))), 1.5e-5, 1 / 2, 4.75),
    Target("gelu_tanh", gelu_tanh, 1.5e-5, 1 / 2, 4.5),
    Target("softplus", lambda x: np.logaddexp(x, 0), 1.5e-5, 1 / 2, 11.25),
    Target("reciprocal", lambda m: 1 / m, 5e-6, relative=True),
    Target("rsqrt", lambda m: m**-0.5, 3e-6, relative=True),
    Target("sqrt", np.sqrt, 3e-6, relative=True),
    Target("log", np.log, 5e-6),
]


def least_worst(basis: Reals, wanted: Reals) -> Reals:
    """Least squares, reweighted towards the worst points (Lawson's method)."""
    weights = np.ones(len(wanted))
    ridge = 1e-7 * np.eye(basis.shape[1])
    for _ in range(25):
        root = np.sqrt(weights / weights.sum())
        rows = np.vstack([basis * root[:, None], ridge])
        solution = np.linalg.lstsq(rows, np.pad(wanted * root, (0, len(ridge))), rcond=None)[0]
        weights *= np.abs(basis @ solution - wanted) + 1e-12
        weights /= weights.max()
    return np.asarray(solution, dtype=np.float64)


def fit(target: Target, turns: int, harmonics: int) -> Fit:
    start, end = (-target.edge - 0.25, target.edge + 0.25) if target.edge else MANTISSAS
    x = np.linspace(start, end, 801, dtype=np.float64)
    scale = 1 / target.function(x) if target.relative else np.ones_like(x)
    angles = np.outer(x, np.arange(1, harmonics + 1)) * (2 * math.pi * turns / SPAN)
    basis = np.stack([np.cos(angles), np.sin(angles)], axis=2).reshape(len(x), -1) * scale[:, None]
    wanted = (target.function(x) - target.slope * x) * scale
    level = least_worst(np.column_stack([scale, basis]), wanted)[0]
    level = round(level * 2**LEVEL_BITS) / 2**LEVEL_BITS
    wanted -= level * scale
    coefficients = np.round(least_worst(basis, wanted) * 2**COEFFICIENT_BITS)
    error = np.abs(basis @ coefficients / 2**COEFFICIENT_BITS - wanted).max()
    return Fit(turns, level, coefficients, float(error))


def good_fits(target: Target) -> Iterator[Fit]:
    most = int(SPAN / (2 * target.edge)) if target.edge else 0
    for harmonics in range(3, MAX_HARMONICS + 1):
        fits = [fit(target, turns, harmonics) for turns in range(most // 2, most + 1) if turns] or [
            fit(target, SPAN // 8, harmonics)
        ]
        limit = LARGEST_COEFFICIENT * 2**COEFFICIENT_BITS
        for found in sorted(fits, key=lambda f: f.error):
            if found.error <= target.tolerance and np.abs(found.coefficients).max() < limit:
                yield found


def entry(target: Target) -> str:
    found = next(good_fits(target))
    numbers = ", ".join(str(int(c)) for c in found.coefficients)
    kind = "relative" if target.relative else "absolute"
    return (
        f"/* The worst {kind} error is {found.error:.1e}. */\n"
        f"const series {target.name}_series = {{{found.turns}, {found.level}, {target.slope},"
        f" {target.edge}, {len(found.coefficients) // 2}, {{{numbers}}}}};\n"
    )


def main() -> None:
    head = '/* Written by scripts/fit_series.py. */\n#include "arith/functions/series.h"\n'
    TABLE.write_text("\n".join([head, *map(entry, TARGETS)]))
    subprocess.run(["clang-format", "-i", TABLE], check=True)


if __name__ == "__main__":
    main()
