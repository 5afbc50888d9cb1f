"""Operators that write to or read from places that are secret, or give such places."""

import itertools

import numpy as np
from bundle import Bundle, Const, ints

REDUCTIONS = {"add": np.add, "mul": np.multiply, "max": np.maximum, "min": np.minimum}


def scattered(x, places, updates, reduction):
    y = x.copy()
    for place, update in zip(places, updates, strict=True):
        y[place] = REDUCTIONS[reduction](y[place], update) if reduction != "none" else update
    return y


def test_scatter_with_repeated_and_negative_indices():
    b = Bundle(opset=18)
    x, at, updates = b.normal(3, 4, 3), b.random.integers(-4, 4, (2, 6, 2)), b.normal(2, 6, 2)
    places = [(i, at[i, j, k], k) for i, j, k in np.ndindex(at.shape)]
    tuples, rows = b.random.integers(-3, 3, (8, 2)), b.normal(8, 3)
    for reduction in ["none", *REDUCTIONS]:
        y = scattered(x, places, updates.flat, reduction)
        b.expect("ScatterElements", [x, at, updates], y, axis=1, reduction=reduction)
        y = scattered(x, map(tuple, tuples), rows, reduction)
        b.expect("ScatterND", [Const(x), tuples, rows], y, reduction=reduction)
    counts = [ints(0, 0, 0), np.array([2, 0, 2]), np.array([1, 5, 1])]
    b.expect("ScatterElements", counts, [5, 0, 2], reduction="add")
    b.check()


def test_an_index_that_is_expanded_is_looked_up_once():
    def dealt_bytes(width):
        b = Bundle()
        targets, messages = b.random.integers(0, 200, (50, 1)), b.normal(50, width)
        (spread,) = b.apply("Expand", [targets, ints(50, width)])
        zeros = np.zeros((200, width), np.float32)
        sums = scattered(zeros, targets[:, 0], messages, "add")
        b.expect("ScatterElements", [Const(zeros), spread, messages], sums, reduction="add")
        return b.check()["dealer_bytes"]

    assert dealt_bytes(8) < 2 * dealt_bytes(1)


def test_max_pool_gives_the_first_of_equal_maxima():
    b = Bundle()
    x = np.float32(b.random.integers(-2, 2, (2, 2, 5, 4)))
    padded = np.pad(x, [(0, 0), (0, 0), (1, 1), (1, 0)], constant_values=-9)
    taps = np.lib.stride_tricks.sliding_window_view(padded, (3, 2), (2, 3))[:, :, ::2]
    best = taps.reshape(2, 2, 3, 4, 6).argmax(-1)
    row, column = 2 * np.arange(3)[:, None] + best // 2 - 1, np.arange(4) + best % 2 - 1
    plane = 20 * np.arange(4).reshape(2, 2, 1, 1)
    settings = {"kernel_shape": [3, 2], "strides": [2, 1], "pads": [1, 1, 1, 0]}
    for order, inside in enumerate([4 * row + column, 5 * column + row]):
        b.expect("MaxPool", [x], taps.max((4, 5)), plane + inside, storage_order=order, **settings)
    b.check()


def cubic(d):
    return np.where(d < 1, (1.25 * d - 2.25) * d * d + 1, -0.75 * (d - 1) * (d - 2) ** 2 * (d < 2))


KERNELS = {"linear": lambda d: np.maximum(1 - d, 0), "nearest": lambda d: d < 0.5, "cubic": cubic}


def sampled(image, grid, mode, padding, corners):
    """Pads the image far enough, and weighs every pixel by its distance."""
    reach = 30
    kinds = {"zeros": "constant", "border": "edge", "reflection": ["symmetric", "reflect"][corners]}
    padded = np.pad(image, [(0, 0), (0, 0), (reach, reach), (reach, reach)], kinds[padding])
    weights = []
    for part, length in enumerate(image.shape[:1:-1]):
        place = grid[..., part, None] * (length - corners) / 2 + (length - 1) / 2
        weights.append(KERNELS[mode](np.abs(np.arange(-reach, length + reach) - place)))
    return np.einsum("nchw,nijw,nijh->ncij", padded, *weights)


def test_grid_sample():
    b = Bundle(opset=20)
    image, grid = b.normal(2, 2, 4, 5), 2 * b.normal(2, 3, 4, 2)
    for mode, padding, corners in itertools.product(
        KERNELS, ["zeros", "border", "reflection"], [0, 1]
    ):
        y = sampled(image, grid, mode, padding, corners)
        b.expect(
            "GridSample", [image, grid], y, mode=mode, padding_mode=padding, align_corners=corners
        )
    volume, corner = b.normal(1, 1, 2, 3, 4), np.float32([1, -1, 0]).reshape(1, 1, 1, 1, 3)
    y = volume[:, :, :, :1, -1:].mean(2, keepdims=True)
    b.expect("GridSample", [volume, corner], y, align_corners=1)
    b.check()
