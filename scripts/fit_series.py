"""Fit the series of src/arith/functions/series.h, and write them to series.c as integers.

Parties must agree on every bit of a coefficient, so the table is committed and never built.
Each function gets the fewest harmonics that meet its tolerance: each costs the dealer 6 to 12
bytes. Sigmoid and tanh need half as many as a series of an angle that is itself a series.
"""

import math
import subprocess
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

Reals = NDArray[np.float64]
Function = Callable[[Reals], Reals]

TABLE = Path(__file__).resolve().parent.parent / "src/arith/functions/series.c"
SPAN = 512
MAX_HARMONICS = 16
COEFFICIENT_BITS = 27
LEVEL_BITS = 12  # so that a level is whole at every scale
SLOPE_BITS = 12
LARGEST_COEFFICIENT = 4
MANTISSAS = (0.93, 4.01)
LEAST_ROUGH_MANTISSA = 0.68
LARGEST_GAIN = 2  # of a function of a mantissa
CLEARANCE = 1.2e-5  # that a function keeps from the ends of its range, for the sake of rounding


@dataclass(frozen=True)
class Target:
    name: str
    function: Function
    tolerance: float
    slope: float = 0
    edge: float = 0  # 0 for a function of a mantissa
    relative: bool = False
    rough: bool = False  # of a mantissa that protocol/magnitude.h has found

    def points(self) -> Reals:
        start, end = (-self.edge - 0.25, self.edge + 0.25) if self.edge else MANTISSAS
        start = LEAST_ROUGH_MANTISSA if self.rough else start
        return np.linspace(start, end, 801, dtype=np.float64)


@dataclass(frozen=True)
class NestedTarget:
    """An odd function, plus `level`, that tends to `level` + `end`. The search for the angle's
    series starts from `guess`, in turns: its slope, and then its sines."""

    name: str
    function: Function
    tolerance: float
    edge: float
    level: float
    end: float
    turns: int
    guess: tuple[float, ...]
    harmonics: int


@dataclass(frozen=True)
class Series:
    turns: int
    level: float
    slope: float
    coefficients: Reals  # of each harmonic's cosine and sine

    def at(self, x: Reals) -> Reals:
        basis = harmonics_at(x, self.turns, len(self.coefficients) // 2)
        return self.level + self.slope * x + basis @ self.coefficients


def erf(x: Reals) -> Reals:
    return np.array([math.erf(point) for point in x])


def sigmoid(x: Reals) -> Reals:
    return 1 / (1 + np.exp(-x))


def gelu_tanh(x: Reals) -> Reals:
    return x / 2 * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3)))


NESTED_TARGETS = [
    NestedTarget(
        "sigmoid", sigmoid, 1.5e-5, 10.75, 0.5, 0.5, 25, (0.026, 0.106, 0.019, 3e-3, 5e-4), 3
    ),
    NestedTarget("tanh", np.tanh, 1.5e-5, 5.75, 0, 1, 46, (0.046, 0.11, 0.02, 4e-3, 8e-4, 1e-4), 4),
]

TARGETS = [
    Target("erf", erf, 5e-6, 1 / 4, 3.25),
    Target("gelu", lambda x: x / 2 * (1 + erf(x / math.sqrt(2))), 1.7e-5, 1 / 2, 4.5),
    Target("gelu_tanh", gelu_tanh, 1.5e-5, 1 / 2, 4.5),
    Target("softplus", lambda x: np.logaddexp(x, 0), 1.5e-5, 1 / 2, 11.25),
    Target("reciprocal", lambda m: 1 / m, 5e-6, relative=True),
    Target("rough_octave_reciprocal", lambda m: 1 / m, 5e-6, relative=True, rough=True),
    Target("rsqrt", lambda m: m**-0.5, 3e-6, relative=True),
    Target("sqrt", np.sqrt, 3e-6, relative=True),
    Target("log", np.log, 5e-6),
]


def rounded(values: Reals) -> Reals:
    return np.round(values * 2**COEFFICIENT_BITS) / 2**COEFFICIENT_BITS


def harmonics_at(x: Reals, turns: int, harmonics: int) -> Reals:
    angles = np.outer(x, np.arange(1, harmonics + 1)) * (2 * math.pi * turns / SPAN)
    return np.stack([np.cos(angles), np.sin(angles)], axis=2).reshape(len(x), -1)


def least_worst(basis: Reals, wanted: Reals, damping: float = 1e-7) -> Reals:
    """Least squares, reweighted towards the worst points (Lawson's method)."""
    weights = np.ones(len(wanted))
    ridge = damping * np.eye(basis.shape[1])
    for _ in range(25):
        root = np.sqrt(weights / weights.sum())
        rows = np.vstack([basis * root[:, None], ridge])
        solution = np.linalg.lstsq(rows, np.pad(wanted * root, (0, len(ridge))), rcond=None)[0]
        weights *= np.abs(basis @ solution - wanted) + 1e-12
        weights /= weights.max()
    return np.asarray(solution, dtype=np.float64)


def fit(target: Target, turns: int, harmonics: int) -> tuple[float, Series]:
    x = target.points()
    scale = 1 / target.function(x) if target.relative else np.ones_like(x)
    basis = harmonics_at(x, turns, harmonics) * scale[:, None]
    wanted = (target.function(x) - target.slope * x) * scale
    level = least_worst(np.column_stack([scale, basis]), wanted)[0]
    level = round(level * 2**LEVEL_BITS) / 2**LEVEL_BITS
    found = Series(turns, level, target.slope, rounded(least_worst(basis, wanted - level * scale)))
    return float(np.abs((found.at(x) - target.function(x)) * scale).max()), found


def good_fits(target: Target) -> Iterator[tuple[float, Series]]:
    most = int(SPAN / (2 * target.edge)) if target.edge else 0
    choices = range(2 * most // 3, most + 1) if most else [SPAN // 8]
    choices = [SPAN // 8, 3 * SPAN // 16] if target.rough else choices
    for harmonics in range(3, MAX_HARMONICS + 1):
        fits = [fit(target, turns, harmonics) for turns in choices]
        for error, found in sorted(fits, key=lambda pair: pair[0]):
            if error <= target.tolerance and np.abs(found.coefficients).max() < LARGEST_COEFFICIENT:
                yield error, found


def sines(values: Reals) -> Reals:
    return np.column_stack([np.zeros_like(values), values]).ravel()


def fit_nested(target: NestedTarget) -> tuple[float, Series, Series]:
    """Gauss and Newton's method, first with a free slope and then with a rounded one."""
    x = np.linspace(0, target.edge + 0.25, 401, dtype=np.float64)
    exact = target.function(x) - target.level
    lowest = exact - target.tolerance
    highest = np.minimum(exact + target.tolerance, target.end - CLEARANCE)
    wanted, scale = (lowest + highest) / 2, 2 * target.tolerance / (highest - lowest)
    inner = np.column_stack([x, harmonics_at(x, target.turns, len(target.guess) - 1)[:, 1::2]])
    a, orders = np.array(target.guess), 2 * math.pi * np.arange(1, target.harmonics + 1)
    b = least_worst(np.sin(np.outer(inner @ a, orders)), wanted)
    for fixed in (0, 1):
        if fixed:
            a[0] = round(a[0] * 2**SLOPE_BITS) / 2**SLOPE_BITS
        for _ in range(100):
            angles = np.outer(inner @ a, orders)
            rate = np.cos(angles) @ (b * orders)
            basis = np.column_stack([inner[:, fixed:] * rate[:, None], np.sin(angles)])
            miss = (wanted - np.sin(angles) @ b) * scale
            step = least_worst(basis * scale[:, None], miss, 1e-3) / 2
            a[fixed:] += step[: -len(b)]
            b += step[-len(b) :]
    angle = Series(target.turns, 0, a[0], sines(rounded(a[1:])))
    outer = Series(SPAN, 0, 0, sines(rounded(b)))
    got = outer.at(angle.at(x))
    if (got < lowest).any() or (got > highest).any():
        raise SystemExit(f"{target.name} misses by {np.abs((got - wanted) * scale).max():.1e}")
    return float(np.abs(got - exact).max()), angle, replace(outer, level=target.level)


def whole_bits(largest: float) -> int:
    """Of a ring in which a value up to `largest` can be truncated."""
    return math.frexp(largest * 1.001)[1] + 2


def definition(name: str, found: Series, edge: float, bits: int, angle: str = "NULL") -> str:
    numbers = ", ".join(str(int(c * 2**COEFFICIENT_BITS)) for c in found.coefficients)
    return (
        f"const series {name} = {{{found.turns}, {found.level}, {found.slope}, {edge}, {angle},"
        f" {bits}, {len(found.coefficients) // 2}, {{{numbers}}}}};\n"
    )


def entry(target: Target) -> str:
    error, found = next(good_fits(target))
    # A number that is too small for any power has the mantissa 0.
    largest = np.abs(found.at(np.append(target.points(), 0)) - found.level).max()
    bits = whole_bits(largest * (1 if target.edge else LARGEST_GAIN))
    if target.rough:
        values = found.at(target.points())
        bits = whole_bits(max(np.abs(values).max(), np.abs(values - found.level).max()))
    kind = "relative" if target.relative else "absolute"
    return f"/* The worst {kind} error is {error:.1e}. */\n" + definition(
        f"{target.name}_series", found, target.edge, bits
    )


def nested_entry(target: NestedTarget) -> str:
    error, angle, outer = fit_nested(target)
    name, bits = f"{target.name}_angle", whole_bits(target.end / 1.002)
    return (
        f"static {definition(name, angle, 0, 0)}\n/* The worst absolute error is {error:.1e}. */\n"
        + definition(f"{target.name}_series", outer, target.edge, bits, f"&{name}")
    )


def main() -> None:
    head = '/* Written by scripts/fit_series.py. */\n#include "arith/functions/series.h"\n'
    TABLE.write_text("\n".join([head, *map(nested_entry, NESTED_TARGETS), *map(entry, TARGETS)]))
    subprocess.run(["clang-format", "-i", TABLE], check=True)


if __name__ == "__main__":
    main()
