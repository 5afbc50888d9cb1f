"""The operators of ONNX's own domain, held to NumPy. Windows are in test_windows.py."""

import math
import subprocess
from pathlib import Path

import numpy as np
import onnx
import pytest
from bundle import Bundle, Const, floats, ints
from harness import CASTOR, ROOT, refusal

erf = np.vectorize(math.erf)


def sigmoid(x):
    return (1 + np.tanh(x / 2)) / 2


def softmax(x, axis):
    powers = np.exp(x - x.max(axis, keepdims=True))
    return powers / powers.sum(axis, keepdims=True)


def standardize(x, axes, epsilon=1e-5):
    return (x - x.mean(axes, keepdims=True)) / np.sqrt(x.var(axes, keepdims=True) + epsilon)


def test_the_documented_list_is_current():
    listed = subprocess.check_output([Path(CASTOR).with_name("list-operators")], text=True)
    assert listed == (ROOT / "docs/operators.md").read_text(), "run `make operators`"


def test_arithmetic():
    b = Bundle()
    x, y, row = b.normal(2, 3, 4), b.normal(3, 1), b.normal(4)
    positive = np.abs(x) + 0.1
    for op, function in {"Add": np.add, "Sub": np.subtract, "Mul": np.multiply}.items():
        b.expect(op, [x, y], function(x, y))
        b.expect(op, [Const(row), x], function(row, x))
    b.expect("Div", [y, -positive], y / -positive)
    b.expect("Sum", [x, y, row], x + y + row)
    b.expect("Mean", [x, y, row], (x + y + row) / 3)
    b.expect("Max", [x, y, row], np.maximum(np.maximum(x, y), row))
    b.expect("Min", [x, y], np.minimum(x, y))
    for exponent in (0, 1, 2, 3, 7):
        b.expect("Pow", [x, Const(np.float32(exponent))], x**exponent)
    for exponent in (-2, -0.5, 0.5, 1.3):
        b.expect("Pow", [positive, Const(np.float32(exponent))], positive**exponent)
    b.expect("Pow", [positive, y], positive**y)
    b.expect("Pow", [x, floats(2)], x * x)
    b.expect("Pow", [x, np.float32([0, 1, 2, 3])], x ** np.arange(4))
    for op, function in {"Sqrt": np.sqrt, "Log": np.log, "Reciprocal": np.reciprocal}.items():
        b.expect(op, [positive], function(positive))
    for op, function in {"Exp": np.exp, "Erf": erf, "Sin": np.sin, "Cos": np.cos}.items():
        b.expect(op, [3 * x], function(3 * x))
    b.check()


@pytest.mark.parametrize("frac_bits", [12, 16])
def test_rounding_and_integers_are_exact(frac_bits):
    b = Bundle(opset=18)
    x = np.array([-2.5, -2, -1.5, -0.5, -1e-4, 0, 1e-4, 0.5, 0.9999, 1.5, 2.5, 70000.5], np.float32)
    steps = {"Floor": np.floor, "Ceil": np.ceil, "Round": np.rint, "Sign": np.sign}
    for op, function in {**steps, "Abs": np.abs, "Neg": np.negative}.items():
        b.expect(op, [x], function(x))
    b.expect("Cast", [x], x.astype(np.int64), to=onnx.TensorProto.INT64)
    b.expect("Cast", [x], x != 0, to=onnx.TensorProto.BOOL)
    top = b.random.integers(-100000, 100000, 40)
    bottom = b.random.integers(1, 300, 40) * b.random.choice([-1, 1], 40)
    top[:10] -= top[:10] % bottom[:10]
    b.expect("Div", [top, bottom], np.trunc(top / bottom).astype(np.int64))
    b.expect("Div", [top, Const(np.int64(7))], np.trunc(top / 7).astype(np.int64))
    b.expect("Mod", [top, bottom], top % bottom)
    b.expect("Mod", [top, bottom], np.fmod(top, bottom), fmod=1)
    b.expect("Pow", [bottom, Const(np.int64(3))], bottom**3)
    b.expect("BitwiseAnd", [top, bottom], top & bottom)
    b.expect("BitwiseXor", [top, Const(np.int64(-6))], top ^ -6)
    b.expect(
        "BitwiseOr", [top, *b.apply("Cast", [top > 9], to=onnx.TensorProto.INT64)], top | (top > 9)
    )
    b.expect("Relu", [top], np.maximum(top, 0))
    b.expect("Clip", [top, Const(np.int64(-9)), Const(np.int64(99))], np.clip(top, -9, 99))
    b.check("--frac-bits", frac_bits, margin=1e-8)


def test_activations():
    b = Bundle(opset=20)
    x = np.concatenate([np.linspace(-9, 9, 37), [-300, 40]]).astype(np.float32)
    below, softplus, slopes = np.minimum(x, 0), np.logaddexp(x, 0), b.normal(39) / 10
    above = x - below
    b.expect("Relu", [x], above)
    b.expect("LeakyRelu", [x], above + 0.02 * below, alpha=0.02)
    b.expect("PRelu", [x, Const(slopes)], above + slopes * below)
    b.expect("ThresholdedRelu", [x], x * (x > 2), alpha=2.0)
    b.expect("Clip", [x, None, Const(np.float32(6))], np.minimum(x, 6))
    b.expect("Clip", [x, np.float32(-1), np.float32(2)], np.clip(x, -1, 2))
    b.expect("Elu", [x], above + 2 * np.expm1(below), alpha=2.0)
    b.expect("Selu", [x], 1.050701 * (above + 1.673263 * np.expm1(below)))
    b.expect("Celu", [x], above + 2 * np.expm1(below / 2), alpha=2.0)
    b.expect("Gelu", [x], x * (1 + erf(x / 2**0.5)) / 2)
    inner = (2 / np.pi) ** 0.5 * (x + 0.044715 * x**3)
    b.expect("Gelu", [x], x * sigmoid(2 * inner), approximate="tanh")
    b.expect("Sigmoid", [x], sigmoid(x))
    b.expect("Reciprocal", b.apply("Add", [*b.apply("Exp", [x]), Const(1.0)]), sigmoid(-x))
    b.expect("Tanh", [x], np.tanh(x))
    b.expect("HardSigmoid", [x], np.clip(0.2 * x + 0.5, 0, 1))
    b.expect("HardSwish", [x], x * np.clip(x / 6 + 0.5, 0, 1))
    b.expect("Mish", [x], x * np.tanh(softplus))
    b.expect("Softplus", [x], softplus)
    b.expect("Softsign", [x], x / (1 + np.abs(x)))
    b.expect("Shrink", [x], (x - np.sign(x)) * (np.abs(x) > 1.5), bias=1.0, lambd=1.5)
    b.check(margin=2e-4)


def test_comparisons_and_logic():
    b = Bundle()
    x = b.random.integers(-2, 3, (4, 5)).astype(np.float32) / 3
    y = x[0].copy()
    y[1] = np.nextafter(np.float32(1 / 3), np.float32(1))
    p, q = x > 0, y < 0
    comparisons = {"Equal": x == y, "Less": x < y, "LessOrEqual": x <= y, "Greater": x > y}
    for op, result in {**comparisons, "GreaterOrEqual": x >= y}.items():
        b.expect(op, [x, y], result)
    for op, result in {"And": p & q, "Or": p | q, "Xor": p ^ q, "Equal": p == q}.items():
        b.expect(op, [p, q], result)
    b.expect("Not", [p], ~p)
    b.expect("Where", [p, x, y], np.where(p, x, y))
    b.expect("Where", [Const(q), x, Const(np.float32(7))], np.where(q, x, 7))
    b.expect("IsNaN", [x], np.isnan(x))
    b.check()


@pytest.mark.parametrize("opset", [11, 18])
def test_reductions(opset):
    b = Bundle(opset)
    x = b.normal(3, 4, 5)
    reductions = {
        "ReduceSum": np.sum,
        "ReduceMean": np.mean,
        "ReduceMax": np.max,
        "ReduceMin": np.min,
        "ReduceProd": np.prod,
        "ReduceSumSquare": lambda x, **how: np.sum(x * x, **how),
        "ReduceL1": lambda x, **how: np.sum(np.abs(x), **how),
        "ReduceL2": lambda x, **how: np.sqrt(np.sum(x * x, **how)),
        "ReduceLogSumExp": lambda x, **how: np.log(np.sum(np.exp(x), **how)),
    }
    for op, function in reductions.items():
        for axes, keep in (((0, -1), False), ((1,), True)):
            result = function(x, axis=axes, keepdims=keep)
            if opset < 18:
                b.expect(op, [x], result, axes=axes, keepdims=keep)
            else:
                b.expect(op, [x, ints(*axes)], result, keepdims=keep)
    b.expect("ReduceL2", [x * 1e5], np.linalg.norm(x * 1e5), keepdims=0)
    backwards = np.cumsum(x[:, ::-1], 1)[:, ::-1]
    b.expect("CumSum", [x, Const(np.int64(-1))], np.cumsum(x, -1))
    b.expect("CumSum", [x, Const(np.int64(1))], backwards - x, exclusive=1, reverse=1)
    b.check()


def test_ranking_settles_ties_by_position():
    b = Bundle()
    for length in (1, 2, 3, 7, 10, 16, 37):
        x = b.random.integers(0, 5, (6, length)).astype(np.float32) / 7
        b.expect("ArgMax", [x], x.argmax(1), axis=1, keepdims=0)
        b.expect("ArgMin", [x.T], x.argmin(1)[None])
        last = length - 1 - x[:, ::-1].argmax(1)
        b.expect("ArgMax", [x], last, axis=-1, keepdims=0, select_last_index=1)
        b.expect("Hardmax", [x], np.eye(length)[x.argmax(1)])
        for k, largest in ((min(3, length), True), (length, False)):
            order = np.argsort(-x if largest else x, kind="stable")[:, :k]
            b.expect("TopK", [x, ints(k)], np.take_along_axis(x, order, 1), order, largest=largest)
    b.check()


def test_moving_elements():
    b = Bundle(opset=19)
    x = b.normal(2, 4, 6)
    b.expect("Reshape", [x, ints(0, -1, 3)], x.reshape(2, -1, 3))
    b.expect("Flatten", [x], x.reshape(8, 6), axis=-1)
    b.expect("Unsqueeze", [x, ints(-1, 0)], x[None, ..., None])
    b.expect("Squeeze", [x[:1]], x[0])
    b.expect("Transpose", [x], x.transpose(2, 0, 1), perm=[2, 0, 1])
    b.expect("Concat", [x, Const(x[:, :1])], np.concatenate([x, x[:, :1]], 1), axis=1)
    b.expect("Split", [x], x[:, :, :2], x[:, :, 2:4], x[:, :, 4:], axis=2, num_outputs=3)
    b.expect("Split", [x, ints(1, 3)], x[:, :1], x[:, 1:], axis=1)
    b.expect("Slice", [x, ints(-1, 1), ints(-99, 99), ints(2, 1), ints(-2, 2)], x[:, 1::2, ::-2])
    b.expect("Expand", [x[:, :1], ints(3, 1, 4, 1)], np.broadcast_to(x[:, :1], (3, 2, 4, 6)))
    b.expect("Tile", [x, ints(2, 1, 3)], np.tile(x, (2, 1, 3)))
    pads, widths = ints(0, 2, 1, 1, 0, 3), ((0, 1), (2, 0), (1, 3))
    b.expect("Pad", [x, pads, np.float32(1.5)], np.pad(x, widths, constant_values=1.5))
    for mode in ("edge", "reflect", "wrap"):
        b.expect("Pad", [x, pads], np.pad(x, widths, mode), mode=mode)
    b.expect("Pad", [x, ints(-1, -2), None, ints(-1)], x[..., 1:-2])
    b.expect("Trilu", [x, Const(np.int64(-1))], np.tril(x, -1), upper=0)
    image = b.normal(1, 2, 4, 6)
    blocks = np.concatenate([image[..., i::2, j::2] for i in (0, 1) for j in (0, 1)], 1)
    b.expect("SpaceToDepth", [image], blocks, blocksize=2)
    b.expect("DepthToSpace", [blocks], image, blocksize=2)
    b.expect("Shape", [x], np.array([4, 6]), start=1)
    assert b.check("--output-bits", 40, margin=1e-4)["rounds"] <= 1


@pytest.mark.parametrize("secret", [False, True])
def test_gathering(secret):
    b = Bundle()
    index = (lambda array: array) if secret else Const
    x, at = b.normal(5, 4, 3), b.random.integers(-4, 4, (2, 3))
    b.expect("Gather", [x, index(at)], x[:, at], axis=1)
    b.expect("Gather", [Const(x), index(np.int64(-1))], x[-1])
    at = b.random.integers(-4, 4, (5, 2, 3))
    b.expect("GatherElements", [x, index(at)], np.take_along_axis(x, at, 1), axis=1)
    at = b.random.integers(-3, 3, (5, 2))
    b.expect("GatherND", [x, index(at)], x[at[:, 0], at[:, 1]])
    b.expect("GatherND", [x, index(at)], x[range(5), at[:, 0], at[:, 1]], batch_dims=1)
    b.expect("OneHot", [index(at), Const(np.int64(3)), floats(2, 5)], 2 + 3 * np.eye(3)[at])
    (best,) = b.apply("ArgMax", [x[:, :, 0]], keepdims=0)
    b.expect("Gather", [x, best], x[x[:, :, 0].argmax(0)])
    b.check()


def test_scattering():
    b = Bundle(opset=18)
    x, updates = b.normal(3, 5), b.normal(3, 4)
    at, rows = np.array([[0, 0, 0, -1], [1, 2, 1, 2], [4, 3, 2, 1]]), np.arange(3)[:, None]
    joins = {"add": np.add, "mul": np.multiply, "max": np.maximum, "min": np.minimum}
    for name, join in joins.items():
        result = x.copy()
        join.at(result, (rows, at), updates)
        b.expect("ScatterElements", [x, Const(at), updates], result, axis=1, reduction=name)
    result = x.copy()
    result[[2, 0], [-1, 3]] = updates[0, :2]
    b.expect("ScatterND", [x, Const(np.array([[2, -1], [0, 3]])), updates[0, :2]], result)
    b.expect("ScatterND", [x, Const(np.array([[1]])), 2 * x[1:2]], x * [[1], [2], [1]])
    b.check()


def test_products():
    b = Bundle()
    for left, right in (((4,), (4,)), ((2, 1, 3, 4), (5, 4, 2)), ((4,), (2, 4, 3)), ((3, 4), (4,))):
        x, y = b.normal(*left), b.normal(*right)
        b.expect("MatMul", [x, y], x @ y)
        b.expect("MatMul", [Const(x), y], x @ y)
    x, y, bias = b.normal(4, 3), b.normal(5, 4), b.normal(5)
    how = {"alpha": 0.5, "beta": 2.0, "transA": 1, "transB": 1}
    b.expect("Gemm", [x, Const(y), Const(bias)], 0.5 * x.T @ y.T + 2 * bias, **how)
    equations = {
        "bhqd,bhkd->bhqk": ((2, 3, 4, 5), (2, 3, 6, 5)),
        "...ii->...i": ((2, 4, 4),),
        "ij,jk,kl": ((2, 3), (3, 4), (4, 2)),
        "i,j->ji": ((3,), (2,)),
        "...ab,...b->...": ((2, 1, 3, 4), (5, 4)),
    }
    for equation, shapes in equations.items():
        operands = [b.normal(*shape) for shape in shapes]
        b.expect("Einsum", operands, np.einsum(equation, *operands), equation=equation)
    b.check()


def test_normalizations():
    b = Bundle(opset=23)
    x = 3 * b.normal(2, 4, 5) + 1
    scale, bias, row = b.normal(4), b.normal(4), b.normal(5)
    affine = [Const(scale), Const(bias)]

    def channels(y):
        return y * scale[:, None] + bias[:, None]

    b.expect("Softmax", [x], softmax(x, 1), axis=1)
    b.expect("LogSoftmax", [x], np.log(softmax(x, -1)))
    b.expect("InstanceNormalization", [x, *affine], channels(standardize(x, 2)))
    groups = standardize(x.reshape(2, 2, 10), 2).reshape(x.shape)
    b.expect("GroupNormalization", [x, *affine], channels(groups), num_groups=2)
    mean, inverse = x.mean((1, 2), keepdims=True), 1 / x.std((1, 2), keepdims=True)
    b.expect("LayerNormalization", [x, row], (x - mean) * inverse * row, mean, inverse, axis=1)
    rms = np.sqrt((x * x).mean(-1, keepdims=True))
    b.expect("RMSNormalization", [x, Const(row)], x / rms * row)
    b.expect("MeanVarianceNormalization", [x], standardize(x, (0, 2)), axes=[0, 2])
    statistics = [Const(bias), Const(scale**2 + 1)]
    shifted = (x - bias[:, None]) / np.sqrt(scale**2 + 1)[:, None]
    b.expect("BatchNormalization", [x, *affine, *statistics], channels(shifted))
    (own, _, _) = b.apply("BatchNormalization", [x, *affine, *statistics], 3, training_mode=1)
    b.expect("Identity", [own], channels(standardize(x, (0, 2))))
    for p in (1, 2):
        unit = x / np.linalg.norm(x, p, 1, keepdims=True)
        for size in (1e-3, 1e5):
            b.expect("LpNormalization", [x * size], unit, axis=1, p=p)
        b.expect("LpNormalization", [0 * x], 0 * x, p=p)
    squares = np.pad(x * x, ((0, 0), (1, 1), (0, 0)))
    energy = 2 + 0.1 * (squares[:, :-2] + squares[:, 1:-1] + squares[:, 2:])
    b.expect("LRN", [x], x / energy**0.75, size=3, alpha=0.3, bias=2.0)
    b.check()


def test_the_forms_of_opset_9():
    b = Bundle(opset=9)
    x = b.normal(2, 3, 4)
    b.expect("Softmax", [x], softmax(x, (1, 2)))
    b.expect("Slice", [x], x[:, 1:], starts=[1], ends=[9], axes=[1])
    b.expect("Clip", [x], np.clip(x, -0.5, 1), min=-0.5, max=1.0)
    b.expect("Pad", [x], np.pad(x, 1, constant_values=2), pads=[1] * 6, value=2.0)
    b.expect("Upsample", [x, floats(1, 2, 1)], x.repeat(2, 1))
    b.check()


def test_attention():
    b = Bundle(opset=23)
    q, k, v = b.normal(2, 4, 3, 8), b.normal(2, 2, 5, 8), b.normal(2, 2, 5, 6)
    scores = q @ k.repeat(2, 1).swapaxes(2, 3) / 8**0.5
    visible = (b.random.random((3, 5)) < 0.5) | np.eye(3, 5, dtype=bool)

    def attend(mask):
        return softmax(np.where(mask, scores, -np.inf), -1) @ v.repeat(2, 1)

    b.expect("Attention", [q, k, v, visible], attend(visible))
    b.expect("Attention", [q, k, v], attend(np.tri(3, 5, dtype=bool)), is_causal=1)
    angles, positions = b.normal(7, 4), b.random.integers(0, 7, (2, 3))
    turned = (q[..., :4] + 1j * q[..., 4:]) * np.exp(1j * angles[positions])[:, None]
    tables = [Const(np.cos(angles)), Const(np.sin(angles))]
    b.expect("RotaryEmbedding", [q, *tables, positions], np.block([turned.real, turned.imag]))
    b.check()


def test_quantization():
    b = Bundle()
    levels, scales = b.random.integers(-128, 128, (3, 4), np.int8), np.float32([0.5, 0.01, 2])
    zeros = np.int8([1, -3, 0])
    real = (levels - zeros[:, None].astype(int)) * scales[:, None]
    b.expect("DequantizeLinear", [levels, Const(scales), Const(zeros)], real, axis=0)
    b.expect("QuantizeLinear", [real + 0.002, Const(scales), Const(zeros)], levels, axis=0)
    b.check()


def step_rnn(sums, recur, h, c):
    return np.tanh(sums + recur(h)), c


def step_gru(sums, recur, h, c):
    (z, r, n), (hz, hr, hn) = np.split(sums, 3, -1), np.split(recur(h), 3, -1)
    update = sigmoid(z + hz)
    return (1 - update) * np.tanh(n + sigmoid(r + hr) * hn) + update * h, c


def step_lstm(sums, recur, h, c):
    enter, leave, keep, fresh = np.split(sums + recur(h), 4, -1)
    c = sigmoid(keep) * c + sigmoid(enter) * np.tanh(fresh)
    return sigmoid(leave) * np.tanh(c), c


@pytest.mark.parametrize(
    ("op", "gates", "step", "attributes"),
    [
        ("RNN", 1, step_rnn, {}),
        ("GRU", 3, step_gru, {"linear_before_reset": 1}),
        ("LSTM", 4, step_lstm, {}),
    ],
)
def test_recurrent_networks_with_secret_lengths(op, gates, step, attributes):
    b = Bundle()
    size, lengths = 3, np.int32([4, 2])
    x, first = b.normal(4, 2, 5), b.normal(2, 2, size)
    w, r = b.normal(2, gates * size, 5), b.normal(2, gates * size, size)
    bias = b.normal(2, 2, gates * size)
    every, last = np.zeros((4, 2, 2, size)), np.zeros((2, 2, size))
    for way, row in np.ndindex(2, 2):
        h, c = first[way, row], 0
        for t in range(lengths[row])[:: -1 if way else 1]:
            sums = w[way] @ x[t, row] + bias[way, 0]
            h, c = step(sums, lambda h, way=way: r[way] @ h + bias[way, 1], h, c)
            every[t, way, row] = last[way, row] = h
    operands = [x, Const(w), Const(r), Const(bias.reshape(2, -1)), lengths, first]
    b.expect(op, operands, every, last, direction="bidirectional", hidden_size=size, **attributes)
    b.check()


TABLE = np.zeros((2, 3), np.float32)


@pytest.mark.parametrize(
    ("op", "operands", "attributes", "cause"),
    [
        ("Transpose", [TABLE], {"perm": [0, 0]}, "axis 0 is named twice"),
        ("ReduceMax", [TABLE], {"axes": [2]}, "axis 2 is out of range"),
        ("Reshape", [TABLE, ints(4, -1)], {}, "cannot reshape [2, 3]"),
        ("Gather", [TABLE, ints(2)], {}, "out of range"),
        ("Einsum", [TABLE], {"equation": "ijk->i"}, "the equation"),
        ("TopK", [TABLE, ints(4)], {}, "top 4 of 3"),
        ("Pad", [TABLE, ints(1, 1, 1, 1)], {"mode": "mirror"}, "mirror"),
        ("MaxPool", [TABLE[None]], {"kernel_shape": [9]}, "larger than axis 2"),
        ("Reshape", [TABLE, np.array([-1])], {}, "must be public"),
    ],
)
def test_nonsense_is_refused_by_name(op, operands, attributes, cause):
    b = Bundle()
    b.expect(op, operands, TABLE, **attributes)
    for name, array in b.inputs.items():
        np.save(f"{name}.npy", array)
    message = refusal("run", b.save(), *(f"{name}.npy" for name in b.inputs))
    assert op in message
    assert cause in message
