"""The operators that onnxruntime's optimisers write."""

import json
from functools import partial

import numpy as np
import pytest
from bundle import CONTRIB, Bundle, Const
from public_view import inspect
from test_operators import erf, sigmoid, softmax, standardize


def bundle():
    b = Bundle(opset=14)
    return b, partial(b.expect, domain=CONTRIB)


def gelu(x):
    return x * (1 + erf(x / np.sqrt(2))) / 2


def test_products_and_activations():
    b, expect = bundle()
    x, w, bias, z = b.normal(3, 4), b.normal(4, 2), b.normal(2), b.normal(3, 2)
    y = x @ w + bias
    convolved = [x[..., None], Const(w.T[..., None]), Const(bias), z[..., None]]
    for activation, parameters, expected in [
        ("Clip", [-0.3, 0.7], np.clip(y + z, -0.3, 0.7)),
        ("HardSigmoid", [0.3, 0.4], np.clip(0.3 * (y + z) + 0.4, 0, 1)),
    ]:
        settings = {"activation": activation, "activation_params": parameters}
        expect("FusedConv", convolved, expected[..., None], **settings)
    leaky = {"activation": "LeakyRelu", "activation_alpha": 0.3, "transB": 1}
    expect("FusedGemm", [x, Const(w.T), Const(bias)], np.maximum(y, 0.3 * y), **leaky)
    expect("FusedMatMul", [x.T, w.T], 0.37 * x @ w, transA=1, transB=1, alpha=0.37)
    stack = b.normal(3, 2, 4)
    expect("FusedMatMul", [stack, w], stack.swapaxes(0, 1) @ w, transBatchA=1)
    expect("CDist", [x, Const(w.T)], np.linalg.norm(x[:, None] - w.T, axis=2), metric="euclidean")
    expect("Gelu", [z], gelu(z))
    expect("BiasGelu", [z, Const(bias)], gelu(z + bias))
    expect("FastGelu", [z], z * sigmoid(np.sqrt(8 / np.pi) * (z + 0.044715 * z**3)))
    expect("QuickGelu", [z], z * sigmoid(1.702 * z))
    b.check(margin=1e-4)


def test_norms():
    b, expect = bundle()
    x, skip, (gain, shift, bias) = b.normal(2, 3, 8), b.normal(3, 8), b.normal(3, 8)
    total = x + skip + bias
    operands = [x, skip, Const(gain), Const(shift), Const(bias)]
    y, _, _, summed = b.apply("SkipLayerNormalization", operands, 4, domain=CONTRIB)
    b.expect("Identity", [y], standardize(total, -1, 0) * gain + shift)
    b.expect("Identity", [summed], total)
    scaled = gain * total / np.sqrt((total**2).mean(-1, keepdims=True) + 0.1)
    expect("SkipSimplifiedLayerNormalization", [*operands[:3], Const(bias)], scaled, epsilon=0.1)
    b.expect("SimplifiedLayerNormalization", [total, Const(gain)], scaled, epsilon=0.1)
    b.expect("LayerNormalization", [x, Const(gain)], standardize(x, -1) * gain)
    b.check()


def test_embeddings():
    b, expect = bundle()
    tokens, segments = np.int32([[4, 0, 8], [1, 1, 2]]), np.int32([[0, 0, 1], [0, 1, 1]])
    stored = [
        b.random.integers(0, 256, shape).astype(np.uint8)
        for shape in [(9, 8), (5, 8), (2, 8), 8, 8]
    ]
    words, places, kinds, gain, shift = real = [(each - 100.0) / 64 for each in stored]
    total = words[tokens] + places[:3] + kinds[segments]
    y, lengths = standardize(total, -1, 0) * gain + shift, np.int32([2, 1])
    mask = 1 - segments
    expect(
        "EmbedLayerNormalization", [tokens, segments, *map(Const, real), mask], y, lengths, total
    )
    grids = [Const(np.float32(1 / 64))] * 5 + [Const(np.uint8(100))] * 5
    expect(
        "QEmbedLayerNormalization",
        [tokens, segments, *map(Const, stored), mask, *grids],
        y,
        lengths,
    )
    operands = [tokens, None, Const(words), Const(places), None, Const(gain), Const(shift)]
    y = standardize(words[tokens] + places[segments], -1, 0) * gain + shift
    expect("EmbedLayerNormalization", [*operands, None, segments], y, np.int32([0, 0]))
    b.check()


def heads(x):
    return x.reshape(*x.shape[:2], 2, -1).swapaxes(1, 2)


def attend(q, k, v, added=0):
    y = softmax(q @ k.swapaxes(2, 3) / np.sqrt(q.shape[3]) + added, -1) @ v
    return y.swapaxes(1, 2).reshape(*q.shape[::2], -1)


def test_attention():
    b, expect = bundle()
    expect = partial(expect, num_heads=2)
    stored, weights = b.random.integers(0, 256, (2, 3, 8)), b.random.integers(-64, 64, (8, 24))
    x, w, bias = (stored - 128) / 64, weights / 128, b.normal(24)
    q, k, v = map(heads, np.split(x @ w + bias, 3, -1))
    layer = [x, Const(w), Const(bias)]
    marks = np.int32([[1, 1, 0], [0, 1, 1]])
    y = attend(q, k, v, -1e4 * (1 - marks[:, None, None]))
    for mask in (marks, np.int32([2, 3, 0, 1]), marks[:, None].repeat(3, 1)):
        expect("Attention", [*layer, mask], y)
    scales = [Const(np.float32(1 / 64)), Const(np.float32(1 / 128))]
    quantised = [np.uint8(stored), Const(np.int8(weights)), Const(bias), *scales]
    expect("QAttention", [*quantised, marks, Const(np.uint8(128))], y)
    expect("MultiHeadAttention", [*np.split(x @ w, 3, -1), Const(bias), marks], y)
    expect("Attention", [*layer, np.int32([2, 2])], attend(q, k[:, :, :2], v[:, :, :2]))
    expect("Attention", layer, attend(0.62 * q, k, v), scale=0.31)
    expect("MultiHeadAttention", [x, k, v], attend(0.62 * heads(x), k, v), scale=0.31)
    past, added = b.normal(2, 2, 2, 2, 4), b.normal(1, 2, 3, 5)
    present = np.concatenate([past, [k, v]], 3)
    y = attend(q, *present, added - 1e9 * np.triu(np.ones((3, 5)), 3))
    expect("Attention", [*layer, None, past, added], y, present, unidirectional=1)
    y = attend(*map(heads, np.split(x @ w + bias, [6, 12], -1)))
    expect("Attention", layer, y, qkv_hidden_sizes=[6, 6, 12])
    b.check()


def test_group_query_attention():
    b, expect = bundle()
    expect = partial(expect, "GroupQueryAttention", num_heads=2, kv_num_heads=1)
    q, (k, v), past, angles = (
        b.normal(2, 3, 8),
        b.normal(2, 2, 3, 4),
        b.normal(2, 2, 1, 2, 4),
        b.normal(9, 2),
    )

    def turned(x):
        pairs = (x[..., :2] + 1j * x[..., 2:]) * np.exp(1j * angles[2:5])
        return np.concatenate([pairs.real, pairs.imag], -1)

    present = np.concatenate([past, [turned(k[:, None]), v[:, None]]], 3)
    y = attend(turned(heads(q)), *present, -1e9 * np.triu(np.ones((3, 5)), 3))
    rest = [
        *past,
        np.int32([4, 4]),
        Const(np.int32(5)),
        Const(np.cos(angles)),
        Const(np.sin(angles)),
    ]
    expect([q, k, v, *rest], y, *present, do_rotary=1)
    expect([np.concatenate([q, k, v], -1), None, None, *rest], y, do_rotary=1, scale=0.5)
    b.check()
    rest[2][0] = 3
    assert "padding in a row" in b.refusal()


def test_rotary_embedding():
    b, expect = bundle()
    x, angles = b.normal(2, 3, 8), b.normal(9, 2)
    tables = [Const(np.cos(angles)), Const(np.sin(angles))]
    given = b.random.integers(0, 9, (2, 3))
    for operand, positions in [(given, given), (np.array([4]), np.arange(4, 7)[None])]:
        pairs = x.reshape(2, 3, 2, 2, 2) @ [1, 1j] * np.exp(1j * angles[positions][:, :, None])
        y = np.stack([pairs.real, pairs.imag], -1).reshape(x.shape)
        expect("RotaryEmbedding", [x, operand, *tables], y, interleaved=1)
    b.check()


def test_numbers_that_an_optimiser_moved_into_attributes_stay_secret():
    b, expect = bundle()
    x = b.normal(1, 2, 4)
    expect("FusedMatMul", [x, x], x, transB=1, alpha=0.3125371)
    expect("QuickGelu", [x], x, alpha=1.4125371)
    expect("MultiHeadAttention", [x, x, x], x, num_heads=1, scale=0.7125371)
    expect("FusedGemm", [x[0], x[0].T], x, activation="LeakyRelu", activation_alpha=0.2125371)
    b.save()
    assert len(inspect()["weights"]) >= 4
    assert "12537" not in json.dumps(inspect())


X = np.ones((1, 2, 4), np.float32)


@pytest.mark.parametrize(
    ("op", "operands", "outputs", "attributes", "cause"),
    [
        ("FusedGemm", [X[0], X[0].T], 1, {"activation": "Shape"}, 'activation "Shape"'),
        ("SkipLayerNormalization", [X, X, X[0, 0]], 2, {}, "output 1 is not supported"),
        ("Gelu", [X, X], 1, {}, "it has 2 inputs"),
        ("Attention", [X, X[0].T], 1, {"num_heads": 1, "do_rotary": 1}, "do_rotary"),
        (
            "MultiHeadAttention",
            [X[:, :1], X, X],
            1,
            {"num_heads": 1, "unidirectional": 1},
            "one new key",
        ),
        ("MatMulNBits", [X, X, X], 1, {"K": 4, "N": 1, "block_size": 16}, "must be constants"),
    ],
)
def test_refusals(op, operands, outputs, attributes, cause):
    b, expect = bundle()
    expect(op, operands, *[X] * outputs, **attributes)
    assert cause in b.refusal()
