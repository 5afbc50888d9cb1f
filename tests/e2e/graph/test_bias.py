"""Scalar biases: they stay out of the public graph, and keep their values."""

import numpy as np
import pytest
from harness import infer, node
from onnx import numpy_helper
from public_view import ROW, inspect, public_values, save


def filled(value, name):
    tensor = numpy_helper.from_array(np.array([value], np.float32))
    return node("ConstantOfShape", ["shape"], [name], value=tensor)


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


@pytest.mark.parametrize(
    "nodes",
    [
        [node("ReduceMean", ["a"], ["z"]), node("Add", ["z", "b"], ["y"])],
        [node("Relu", ["a"], ["z"]), node("Sub", ["b", "z"], ["y"])],
        [node("Div", ["x", "w"], ["z"]), node("Add", ["z", "b"], ["y"])],
        [node("Mul", ["a", "x"], ["z"]), node("Add", ["z", "b"], ["y"])],
        [node("Sum", ["x", "a", "b"], ["y"])],
        [
            node("CastLike", ["b", "x"], ["like"]),
            node("Shape", ["a"], ["shape"]),
            node("Expand", ["like", "shape"], ["z"]),
            node("Add", ["a", "z"], ["y"]),
        ],
        [
            node("Shape", ["x"], ["shape"]),
            node("Expand", ["one", "shape"], ["ones"]),
            node("Mul", ["ones", "b"], ["z"]),
            node("Add", ["a", "z"], ["y"]),
        ],
    ],
)
def test_a_scalar_added_to_any_work_of_weights_is_secret(nodes):
    answers = []
    for bias in 0, 0.75:
        weights = {"w": ROW, "b": np.float32(bias), "one": np.float32(1)}
        save([node("Mul", ["x", "w"], ["a"]), *nodes], weights)
        assert "b" not in public_values()
        answers.append(infer("model.onnx", {"x": ROW[None]})[0]["y"])
    assert answers[1] - answers[0] == pytest.approx(0.75, abs=1e-3)


def test_a_bias_is_found_past_sums_and_scales():
    nodes = [
        node("MatMul", ["x", "w"], ["a"]),
        node("Add", ["x", "a"], ["sum"]),
        node("Mul", ["scale", "sum"], ["scaled"]),
        node("Add", ["scaled", "bias"], ["y"]),
    ]
    save(nodes, {"w": np.diag(ROW), "scale": ROW[0], "bias": ROW[1]})
    assert public_values() == {"scale": [0.5]}


def test_a_tiny_scalar_that_is_hidden_keeps_its_value():
    nodes = [
        node("Mul", ["x", "w"], ["a"]),
        node("Relu", ["a"], ["b"]),
        node("Add", ["b", "epsilon"], ["c"]),
        node("Log", ["c"], ["y"]),
    ]
    save(nodes, {"w": ROW, "epsilon": np.float32(1e-8)})
    assert public_values() == {}
    y = infer("model.onnx", {"x": -ROW[None]})[0]["y"]
    assert y == pytest.approx(np.log(1e-8), abs=0.01)


def test_an_epsilon_and_a_mask_are_no_biases():
    nodes = [
        node("Mul", ["x", "w"], ["a"]),
        node("Mul", ["a", "a"], ["square"]),
        node("Add", ["square", "epsilon"], ["b"]),
        node("Add", ["a", "mask"], ["masked"]),
        node("Softmax", ["masked"], ["c"]),
        node("Mul", ["b", "c"], ["y"]),
    ]
    save(nodes, {"w": ROW, "epsilon": np.float32(0.125), "mask": np.float32(-np.inf)})
    assert set(public_values()) == {"epsilon", "mask"}
