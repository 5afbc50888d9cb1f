"""Convolutions, pools and resizing with random attributes, held to plain loops."""

import numpy as np
import pytest
from bundle import Bundle, Const, floats, ints


class Geometry:
    """Random windows over an image of one to three axes."""

    def __init__(self, random):
        axes = random.integers(1, 4)
        self.taps = random.integers(1, 6 if axes == 1 else 4, axes)
        self.strides, self.dilations = random.integers(1, 3, (2, axes))
        self.before, self.after = random.integers(0, self.taps, (2, axes))
        self.extent = (self.taps - 1) * self.dilations + 1
        self.size = self.extent + random.integers(0, 4, axes)
        self.count = (self.size + self.before + self.after - self.extent) // self.strides + 1
        self.attributes = {
            "kernel_shape": self.taps.tolist(),
            "strides": self.strides.tolist(),
            "dilations": self.dilations.tolist(),
            "pads": [*self.before.tolist(), *self.after.tolist()],
        }

    def pairs(self):
        """Each window and tap that falls inside the image, with its place there."""
        for window in np.ndindex(*self.count):
            for tap in np.ndindex(*self.taps):
                place = window * self.strides + tap * self.dilations - self.before
                if ((place >= 0) & (place < self.size)).all():
                    yield (..., *window), (..., *tap), (..., *place)

    def pool(self, x, join, start):
        y = np.full((*x.shape[:2], *self.count), start, float)
        for window, _, place in self.pairs():
            y[window] = join(y[window], x[place])
        return y


def test_pools():
    b = Bundle(opset=19)
    for _ in range(16):
        g = Geometry(b.random)
        x = b.normal(1, 2, *g.size)
        sums, counts = g.pool(x, np.add, 0), g.pool(np.ones_like(x), np.add, 0)
        b.expect("MaxPool", [x], g.pool(x, np.maximum, -np.inf), **g.attributes)
        b.expect("AveragePool", [x], sums / counts, **g.attributes)
        b.expect("AveragePool", [x], sums / g.taps.prod(), count_include_pad=1, **g.attributes)
        b.expect("LpPool", [x], g.pool(np.abs(x), np.add, 0), p=1, **g.attributes)
    x = b.normal(2, 3, 5, 7)
    b.expect("GlobalMaxPool", [x], x.max((2, 3), keepdims=True))
    b.expect("GlobalAveragePool", [x], x.mean((2, 3), keepdims=True))
    line, halving = np.float32([[[1, 5, 2, 4, 3]]]), {"kernel_shape": [2], "strides": [2]}
    b.expect("MaxPool", [line], [[[5.0, 4, 3]]], ceil_mode=1, **halving)
    b.expect("MaxPool", [line], [[[1.0, 5, 4]]], auto_pad="SAME_LOWER", **halving)
    b.expect("AveragePool", [line], [[[3.0, 3, 3]]], auto_pad="SAME_UPPER", **halving)
    b.check()


@pytest.mark.parametrize("flags", [(), ("--public-weights",)])
def test_convolutions(flags):
    b = Bundle(seed=1)
    for _ in range(12):
        g, groups = Geometry(b.random), int(b.random.integers(1, 4))
        x, back = b.normal(2, groups, 2, *g.size), b.normal(2, groups, 3, *g.count)
        w, bias = b.normal(groups, 3, 2, *g.taps), b.normal(groups * 3)
        y, spread = np.zeros_like(back), np.zeros_like(x)
        for window, tap, place in g.pairs():
            y[window] += np.einsum("ngc,gfc->ngf", x[place], w[tap])
            spread[place] += np.einsum("ngf,gfc->ngc", back[window], w[tap])
        x, y, back, spread = (a.reshape(2, -1, *a.shape[3:]) for a in (x, y, back, spread))
        filters, how = Const(w.reshape(-1, *w.shape[2:])), {"group": groups, **g.attributes}
        b.expect("Conv", [x, filters, Const(bias)], (y.T + bias[:, None]).T, **how)
        spare = (g.size + g.before + g.after - g.extent) % g.strides
        b.expect("ConvTranspose", [back, filters], spread, output_padding=spare.tolist(), **how)
    b.check(*flags)


def test_resizing():
    b = Bundle()
    x = b.normal(1, 2, 6)
    for length in (4, 15):
        index, scale = np.arange(length), length / 6
        sources = {
            "half_pixel": (index + 0.5) / scale - 0.5,
            "align_corners": index * 5 / (length - 1),
            "asymmetric": index / scale,
        }
        for name, source in sources.items():
            operands = [x, None, None, ints(1, 2, length)]
            how = {"coordinate_transformation_mode": name}
            linear = [[np.interp(source, range(6), row) for row in x[0]]]
            b.expect("Resize", operands, linear, mode="linear", **how)
            nearest = x[..., np.clip(np.floor(source + 1e-9), 0, 5).astype(int)]
            b.expect("Resize", operands, nearest, nearest_mode="floor", **how)
    corners = {"mode": "linear", "coordinate_transformation_mode": "align_corners"}
    b.expect("Resize", [np.arange(3.0), None, floats(1.5)], np.linspace(0, 2, 4), **corners)
    # With a = -1/2, the cubic filter is exact on a parabola, away from its ends.
    parabola, how = np.arange(8.0) ** 2, {"coordinate_transformation_mode": "asymmetric"}
    (fine,) = b.apply(
        "Resize", [parabola, None, floats(2)], mode="cubic", cubic_coeff_a=-0.5, **how
    )
    b.expect("Slice", [fine, ints(2), ints(12)], (np.arange(2, 12) / 2) ** 2)
    b.check()
