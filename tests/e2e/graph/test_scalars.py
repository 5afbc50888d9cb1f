"""Learnt scalars: they stay out of the public graph, and keep their values."""

import numpy as np
import pytest
from bundle import Bundle, Const, ints
from harness import assert_close, castor, infer, node, refusal
from onnx import numpy_helper
from public_view import ROW, inspect, public_values, save


def tensor(value):
    return numpy_helper.from_array(np.array([value], np.float32))


def filled(value, name):
    return node("ConstantOfShape", ["shape"], [name], value=tensor(value))


def step(operator, inputs, output, **attributes):
    return node(operator, inputs.split(), [output], **attributes)


def save_spread(makers, b, last="Identity"):
    """last(relu(x * w) + z), where `makers` make z out of b and x's shape."""
    nodes = [
        step("Mul", "x w", "a"),
        step("Relu", "a", "positive"),
        step("Shape", "x", "shape"),
        step("Expand", "one shape", "ones"),
        step("Gather", "shape i1", "width"),
        step("Range", "i0 width i1", "positions"),
        step("Cast", "positions", "ramp", to=1),
        *(each(b) if callable(each) else each for each in makers),
        step("Add", "positive z", "sum"),
        step(last, "sum", "y"),
    ]
    floats = {name: np.float32(x) for name, x in {"b": b, "one": 1, "c": 0.4, "d": 2.6}.items()}
    whole = {f"i{i}": np.int64(i) for i in (0, 1, 3)}
    save(nodes, {"w": ROW, **floats, **whole, "starts": np.array([0, 0]), "room": np.array([9, 9])})


SPREADS = {
    "ones": ([step("Mul", "ones b", "z")], 1),
    "two factors": ([step("Mul", "ones c", "t"), step("Mul", "t b", "z")], 0.4),
    "filled": ([lambda b: filled(b, "z")], 1),
    "filled factor": ([filled(0.4, "t"), step("Mul", "t b", "z")], 0.4),
    "zeros": ([filled(0, "t"), step("Add", "t b", "z")], 1),
    "flattened": ([step("Expand", "b shape", "t"), step("Flatten", "t", "z")], 1),
    "divided": ([step("Expand", "b shape", "t"), step("Div", "t d", "z")], 1 / 2.6),
}
SCALED_SPREADS = {
    "ramp": ([step("Mul", "ramp c", "t"), step("Mul", "t b", "z")], 0.4 * np.arange(4)),
    "sliced": ([step("Expand", "b room", "t"), step("Slice", "t starts shape", "z")], 1),
    "cast like": (
        [step("CastLike", "c x", "t"), step("Mul", "ramp t", "u"), step("Mul", "u b", "z")],
        0.4 * np.arange(4),
    ),
    "whole division": (
        [
            step("Mul", "positions i3", "t"),
            step("Div", "t width", "u"),
            step("Cast", "u", "v", to=1),
            step("Mul", "v b", "z"),
        ],
        3 * np.arange(4) // 4,
    ),
    "rounded factor": (
        [
            step("Expand", "d shape", "t"),
            step("Cast", "t", "u", to=7),
            step("Cast", "u", "v", to=1),
            step("Mul", "b v", "z"),
        ],
        2,
    ),
}


@pytest.mark.parametrize("form", SPREADS | SCALED_SPREADS)
def test_a_spread_bias_is_secret_and_right(form):
    makers, factor = (SPREADS | SCALED_SPREADS)[form]
    views = []
    for b in 0.7319, -3.1:
        save_spread(makers, b)
        views.append(inspect())
        y = infer("model.onnx", {"x": ROW[None]})[0]["y"]
        assert y[0] == pytest.approx(ROW * ROW + b * factor, abs=2e-4)
    assert views[0] == views[1]


@pytest.mark.parametrize("form", SPREADS)
def test_a_tiny_spread_bias_keeps_its_value(form):
    makers, factor = SPREADS[form]
    save_spread(makers, 1e-8, "Log")
    y = infer("model.onnx", {"x": -ROW[None]})[0]["y"]
    assert y == pytest.approx(np.log(1e-8 * factor), abs=0.01)


@pytest.mark.parametrize(
    ("makers", "b"),
    [
        (SPREADS["ones"][0], -3e38),
        (SPREADS["filled"][0], -np.inf),
        ([lambda b: filled(b, "t"), step("Neg", "t", "z")], 1e9),
        ([filled(-1e4, "t"), step("Mul", "t b", "z")], 1e4),
        ([filled(-1e4, "t"), step("Div", "t b", "z")], 1e-4),
    ],
)
def test_a_spread_mask_still_masks(makers, b):
    save_spread(makers, b, "Sigmoid")
    assert infer("model.onnx", {"x": ROW[None]})[0]["y"] == pytest.approx(0, abs=1e-3)


def clip(x, lowest, highest):
    return np.minimum(np.maximum(x, lowest), highest)


def elu(x, alpha, width=1):
    return np.where(x > 0, x, alpha * np.expm1(np.minimum(x, 0) / width))


def softmax(x):
    terms = np.exp(x - x.max(-1, keepdims=True))
    return terms / terms.sum(-1, keepdims=True)


def learnt_scalars(s, opset=17):
    """Every use of a scalar in one model, with the inputs the same for any s."""
    b = Bundle(opset)
    x, c = b.normal(3, 5) * 2, Const(s)
    b.expect("Mul", [c, x], x * s)
    b.expect("Div", [x, c], x / s)
    b.expect("Div", [c, abs(x) + 0.5], s / (abs(x) + 0.5))
    b.expect("Sub", [x, c], x - s)
    b.expect("Greater", [x, c], x > s)
    b.expect("Max", [x, c], np.maximum(x, s))
    b.expect("Pow", [abs(x), c], abs(x) ** s)
    b.expect("Pow", [c, x], s**x)
    b.expect("Where", [x > 0, c, x], np.where(x > 0, s, x))
    b.expect("Mul", [x, *b.apply("Exp", [c])], x * np.exp(s))
    b.expect("LeakyRelu", [x], np.where(x > 0, x, s * x), alpha=s)
    b.expect("Elu", [x], elu(x, s), alpha=s)
    b.expect("Selu", [x], elu(x, s) * (s + 1), alpha=s, gamma=s + 1)
    b.expect("HardSigmoid", [x], clip(s * x + s / 3, 0, 1), alpha=s, beta=s / 3)
    b.expect("ThresholdedRelu", [x], np.where(x > s, x, 0), alpha=s)
    b.expect("Shrink", [x], np.where(abs(x) > s, x - np.sign(x) * s / 3, 0), lambd=s, bias=s / 3)
    w, bias = b.normal(5, 2), b.normal(2)
    b.expect("Gemm", [x, Const(w), Const(bias)], s * x @ w - s * bias, alpha=s, beta=-s)
    (filling,) = b.apply("ConstantOfShape", b.apply("Shape", [x]), value=tensor(s))
    b.expect("Mul", [x, filling], x * s)
    (scores,) = b.apply("Where", [x < 2, x, Const(-np.inf)])
    b.expect("Softmax", b.apply("Div", [scores, Const(s / 90)]), masked_softmax(x, x < 2, s / 90))
    padded = np.pad(x, [(0, 0), (1, 0)], constant_values=s)
    if opset < 11:
        b.expect("Clip", [x], clip(x, -s, s), min=-s, max=s)
        b.expect("Pad", [x], padded, pads=[0, 1, 0, 0], value=s)
        return b
    b.expect("Clip", [x, Const(-s), c], clip(x, -s, s))
    b.expect("Pad", [x, ints(0, 1, 0, 0), c], padded)
    b.expect("Celu", [x], elu(x, s, s), alpha=s)
    b.expect("Mul", [x, *b.apply("CastLike", [c, x])], x * s)
    counts, whole = np.arange(0, 300, 7), np.int64(s * 100)
    b.expect("Less", [counts, Const(whole)], counts < whole)
    b.expect("Clip", [counts, None, Const(whole)], np.minimum(counts, whole))
    few = np.array([2, 5, 6])
    b.expect("Pow", [few, c], (few**s).astype(np.int64))
    b.expect("Pow", [few, Const([s])], (few**s).astype(np.int64))
    b.expect("Div", [counts, Const(whole)], counts // whole)
    return b


def masked_softmax(x, keep, temperature):
    return softmax(np.where(keep, x / temperature, -np.inf))


@pytest.mark.parametrize("opset", [10, 17])
def test_a_learnt_scalar_is_secret_and_right_in_every_use(opset):
    views = []
    for s in 0.7319, 2.3871:
        bundle = learnt_scalars(s, opset)
        bundle.check()
        views.append(inspect())
    assert views[0] == views[1]


def test_a_secret_scalar_is_right_at_any_size():
    b = Bundle()
    x = np.linspace(-1, 1, 41)
    for s in 3.7e-7, 1.3e-3, -41.7, 6.1e4, 2.9e7:
        b.expect("Mul", [x / s, Const(s)], x)
        b.expect("Div", [x / s, Const(1 / s)], x)
    for s in 3.3e-10, 7.7e-6:
        b.expect("Log", b.apply("Add", [np.zeros(3), Const(s)]), np.full(3, np.log(s)))
    small = np.geomspace(2e-3, 1, 9)
    (squares,) = b.apply("Mul", [b.name_of(small)] * 2)
    b.expect("Log", b.apply("Div", [squares, Const(1.7)]), np.log(small**2 / 1.7))
    b.expect("Less", [x, Const(1.234e9)], x < 1e9)
    b.expect("Clip", [x, Const(-1.234e9), Const(5.678e11)], x)
    days = np.arange(-40.0, 40)
    b.expect("Floor", b.apply("Div", [days * 24, Const(24.0)]), days)
    b.check()
    assert inspect()["public_constants"] == []


@pytest.mark.parametrize(
    ("number", "public"),
    [
        *((n, True) for n in (0, -1, 6, 0.125, 1e-12, 1e4, 255, -9e15, -3.4e38, -np.inf)),
        *((n, False) for n in (0.3, 0.75, 1.5, 37, 0.99999, 3e-8, 2.3e7)),
    ],
)
def test_only_round_scalars_are_public(number, public):
    save([step("Less", "x s", "u"), step("Cast", "u", "y", to=1)], {"s": np.float32(number)})
    assert ("s" in public_values()) == public


@pytest.mark.parametrize(
    ("scale", "public"), [(48**-0.5, True), (48**-0.25, True), (0.1444, False)]
)
def test_an_attentions_scale_is_public_and_its_temperature_is_not(scale, public):
    scores = [step("Mul", "x s", "q"), step("Transpose", "x", "k"), step("MatMul", "q k", "t")]
    save([*scores, step("Softmax", "t", "y")], {"s": np.float32(scale)})
    assert ("s" in public_values()) == public
    save([*scores, step("Relu", "t", "y")], {"s": np.float32(scale)})
    assert "s" not in public_values()


def test_the_buckets_of_relative_positions_stay_public():
    nodes = [
        step("Shape", "x", "shape"),
        step("Gather", "shape i1", "length"),
        step("Range", "i1 length i1", "distances"),
        step("Cast", "distances", "real", to=1),
        step("Log", "real", "log"),
        step("Div", "log base", "ratio"),
        step("Cast", "ratio", "buckets", to=7),
        step("Gather", "w buckets", "y"),
    ]
    save(nodes, {"w": ROW, "i1": np.int64(1), "base": np.float32(np.log(3))})
    assert "base" in public_values()
    assert infer("model.onnx", {"x": ROW[None]})[0]["y"] == pytest.approx(ROW[[0, 0, 1]])


def test_the_owner_lets_constants_out_by_the_names_that_inspect_shows():
    nodes = [
        step("Mul", "x w", "a"),
        step("Exp", "log", "gain"),
        step("Mul", "a gain", "b"),
        node("LeakyRelu", ["b"], ["y"], name="leak", alpha=0.37),
    ]
    save(nodes, {"w": ROW, "log": np.float32(0.31)})
    text = castor("inspect", "model.onnx").stdout
    assert "gain" in text
    assert "leak.alpha" in text
    flags = ["--public", "gain", "--public", "leak.alpha", "--public", "w"]
    shown = inspect(*flags)
    assert {each["name"] for each in shown["public_constants"]} == {"gain", "leak.alpha", "w"}
    assert shown["cost"]["party_bytes"] < inspect()["cost"]["party_bytes"]
    y = infer("model.onnx", {"x": -ROW[None]}, *flags)[0]["y"]
    assert_close(y[0], -0.37 * np.exp(0.31) * ROW * ROW)
    for name in "gian", "x", "a":
        assert f"--public '{name}'" in refusal("inspect", "model.onnx", "--public", name)
