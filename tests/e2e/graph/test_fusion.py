"""The owner's passes: each must leave the graph that it promises, and the same answer."""

import json
import math

import numpy as np
import pytest
from harness import assert_close, castor, infer, node, port, save_model

RANDOM = np.random.default_rng(0)
NUMBERS = {
    "half": 0.5,
    "one": 1,
    "two": 2,
    "three": 3,
    "root2": math.sqrt(2),
    "slope": math.sqrt(2 / math.pi),
    "cubic": 0.044715,
    "epsilon": 1e-5,
}
GAIN = RANDOM.uniform(0.5, 1.5, 16)
# Large enough that a cube or a sum of squares overflows if it is computed by itself.
WIDE = np.concatenate([RANDOM.normal(size=(3, 16)), RANDOM.normal(size=(1, 16)) * 2500])
ERF = np.vectorize(math.erf)


def formula(*lines):
    """Nodes from lines such as "y Mul a b". A ReduceMean is over the last axis."""
    parts = [line.split() for line in lines]
    return [
        node(kind, inputs, [result], **({"axes": [-1]} if kind == "ReduceMean" else {}))
        for result, kind, *inputs in parts
    ]


def run(nodes, x, **weights):
    """The operators that are left, the weights that are stored, and the answer."""
    constants = {name: np.float32(value) for name, value in {**NUMBERS, **weights}.items()}
    save_model("model.onnx", nodes, [port("x", x.shape)], [port("y", None)], constants)
    report = json.loads(castor("inspect", "model.onnx", "--json").stdout)
    outputs, _ = infer("model.onnx", {"x": x.astype(np.float32)})
    return [each["operator"] for each in report["nodes"]], report["weights"], outputs["y"]


def assert_rows_close(got, expected):
    for row, wanted in zip(got, expected, strict=True):
        assert_close(row, wanted)


@pytest.mark.parametrize("end", [("m Mul x s", "y Mul m half"), ("m Mul half x", "y Mul s m")])
def test_gelu_by_erf(end):
    operators, _, y = run(formula("d Div x root2", "e Erf d", "s Add e one", *end), WIDE)
    assert operators == ["Gelu"]
    assert_rows_close(y, WIDE * (1 + ERF(WIDE / math.sqrt(2))) / 2)


@pytest.mark.parametrize("from_shape", [False, True])
def test_an_attentions_scale_is_public_and_goes_on_the_queries_alone(from_shape):
    x = RANDOM.normal(size=(9, 16)).astype(np.float32)
    constants = {"root": np.float32(0.5)}
    scale = formula("r Identity root", "s Identity root")
    if from_shape:
        constants = {"last": np.int64([-1]), "end": np.int64([9]), "unit": np.float32([1])}
        scale = [
            *formula("dims Shape x", "size Slice dims last end"),
            node("Cast", ["size"], ["real"], to=1),
            *formula("d Sqrt real", "u Div unit d", "r Sqrt u", "s Sqrt u"),
        ]
    scores = formula("t Transpose x", "q Mul x r", "k Mul t s", "y MatMul q k")
    save_model("model.onnx", scale + scores, [port("x", x.shape)], [port("y", None)], constants)
    report = json.loads(castor("inspect", "model.onnx", "--json").stdout)
    assert [each["operator"] for each in report["nodes"]].count("Mul") == 1
    assert not report["weights"]
    assert_close(infer("model.onnx", {"x": x})[0]["y"], x @ x.T / 4)


@pytest.mark.parametrize("cube", [("c Pow x three",), ("q Mul x x", "c Mul x q")])
def test_gelu_by_tanh(cube):
    inner = ["k Mul c cubic", "p Add x k", "i Mul p slope", "t Tanh i", "s Add one t"]
    operators, _, y = run(formula(*cube, *inner, "h Mul x half", "y Mul h s"), WIDE)
    assert operators == ["Gelu"]
    assert_rows_close(y, WIDE * (1 + np.tanh(NUMBERS["slope"] * (WIDE + 0.044715 * WIDE**3))) / 2)


def test_what_only_resembles_gelu_is_left_alone():
    x = WIDE[:3]
    nodes = formula("d Div x two", "e Erf d", "s Add e one", "m Mul x s", "y Mul m half")
    operators, _, y = run(nodes, x)
    assert "Gelu" not in operators
    assert_close(y, x * (1 + ERF(x / 2)) / 2)


def test_layer_norm():
    centred = ["m ReduceMean x", "d Sub x m", "q Pow d two", "v ReduceMean q", "e Add v epsilon"]
    nodes = formula(*centred, "r Sqrt e", "n Div d r", "y Mul n gain")
    operators, _, y = run(nodes, WIDE, gain=GAIN)
    assert operators == ["Normalize", "Mul"]
    deviation = WIDE - WIDE.mean(-1, keepdims=True)
    assert_close(y, deviation / np.sqrt(WIDE.var(-1, keepdims=True) + 1e-5) * GAIN)


def test_layer_norm_with_a_variance_that_drops_its_axis():
    x = WIDE * 1.5
    nodes = [
        *formula("m ReduceMean x", "d Sub x m", "q Mul d d"),
        node("ReduceMean", ["q"], ["v"], axes=[1], keepdims=0),
        node("Constant", [], ["column"], value_ints=[-1, 1]),
        *formula("k Reshape v column", "shape Shape x", "w Expand k shape"),
        *formula("e Add w epsilon", "r Sqrt e", "y Div d r"),
    ]
    operators, _, y = run(nodes, x)
    assert operators[-1] == "Normalize"
    assert_close(y, (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + 1e-5))


@pytest.mark.parametrize("inverse", ["i Reciprocal r", "i Div one r"])
def test_rms_norm(inverse):
    root = ["q Mul x x", "v ReduceMean q", "e Add v epsilon", "r Sqrt e"]
    operators, _, y = run(formula(*root, inverse, "n Mul x i", "y Mul gain n"), WIDE, gain=GAIN)
    assert operators == ["Normalize", "Mul"]
    assert_close(y, WIDE / np.sqrt((WIDE**2).mean(-1, keepdims=True) + 1e-5) * GAIN)


@pytest.mark.parametrize(
    ("last", "products"), [("b MatMul g w", 0), ("b MatMul g u", 1), ("b Relu g", 1)]
)
def test_a_norms_weights_join_the_matrices_that_alone_read_it(last, products):
    root = ["q Mul x x", "v ReduceMean q", "e Add v epsilon", "r Sqrt e", "n Div x r"]
    nodes = formula(*root, "g Mul gain n", "a MatMul g u", last, "y Add a b")
    u, w = RANDOM.normal(size=(2, 16, 16))
    operators, _, y = run(nodes, WIDE, gain=GAIN, u=u, w=w)
    assert operators.count("Mul") == products
    g = WIDE / np.sqrt((WIDE**2).mean(-1, keepdims=True) + 1e-5) * GAIN
    assert_close(y, g @ u + {"w": g @ w, "u": g @ u, "g": np.maximum(g, 0)}[last[-1]])


def test_batch_norm_joins_a_convolution_and_pooling_comes_before_relu():
    x, w = RANDOM.normal(size=(2, 3, 8)), RANDOM.normal(size=(4, 3, 1))
    b, gamma, beta, mean = RANDOM.normal(size=(4, 4))
    variance = RANDOM.uniform(0.1, 2, 4)
    nodes = formula("c Conv x w b", "n BatchNormalization c gamma beta mean variance", "r Relu n")
    nodes.append(node("MaxPool", ["r"], ["y"], kernel_shape=[2], strides=[2]))
    operators, _, y = run(nodes, x, w=w, b=b, gamma=gamma, beta=beta, mean=mean, variance=variance)
    assert operators == ["Conv", "MaxPool", "Relu"]
    sums = np.einsum("nci,oc->nio", x, w[..., 0]) + b
    active = np.maximum((sums - mean) / np.sqrt(variance + 1e-5) * gamma + beta, 0)
    assert_close(y, active.transpose(0, 2, 1).reshape(2, 4, 4, 2).max(-1))


def test_a_convolution_with_a_second_reader_keeps_its_weights():
    x, w, s = RANDOM.normal(size=(2, 3, 5)), RANDOM.normal(size=(3, 3, 1)), GAIN[:3]
    nodes = formula("c Conv x w", "n BatchNormalization c s s s s", "y Add n c")
    _, _, y = run(nodes, x, w=w, s=s)
    sums = np.einsum("nci,oc->nio", x, w[..., 0])
    assert_close(y, (sums + (sums - s) / np.sqrt(s + 1e-5) * s + s).transpose(0, 2, 1))


def test_division_by_a_weight_of_any_size():
    divisor = np.geomspace(1e-3, 1e6, 16) * (-1) ** np.arange(16)
    x = RANDOM.uniform(-2, 2, (3, 16)) * divisor
    operators, _, y = run(formula("y Div x w"), x, w=divisor)
    assert "Div" not in operators
    assert_close(y, x / divisor)


def test_a_tied_weight_is_stored_once():
    x, w = WIDE[:3], RANDOM.normal(size=(16, 5))
    _, weights, y = run(formula("h MatMul x w", "t Transpose w", "y MatMul h t"), x, w=w)
    assert [each["shape"] for each in weights] == [[16, 5]]
    assert_close(y, x @ w @ w.T)


@pytest.mark.parametrize("lowest", [-np.inf, np.finfo(np.float32).min])
def test_a_stored_mask_and_the_guard_after_it(lowest):
    x = RANDOM.normal(size=(6, 6)) * 20
    hidden = np.triu(np.ones((6, 6), bool), 1)
    nodes = formula("a Add x mask", "s Softmax a", "n IsNaN s", "y Where n zero s")
    _, _, y = run(nodes, x, mask=np.where(hidden, lowest, 0), zero=0)
    scores = np.exp(np.where(hidden, -np.inf, x))
    assert_close(y, scores / scores.sum(-1, keepdims=True))


def test_a_row_that_a_stored_mask_hides_wholly_gives_zeros():
    x = np.array([[1.0, -1, 2], [-1, -2, -3]])
    masking = ["k Greater x zero", "m Where k zero lowest", "a Add x m"]
    nodes = formula(*masking, "s Softmax a", "n IsNaN s", "y Where n zero s")
    _, weights, y = run(nodes, x, zero=[0], lowest=[-np.inf] * 3)
    assert "lowest" in [each["name"] for each in weights]
    assert_close(y, [[1 / (1 + np.e), 0, np.e / (1 + np.e)], [0, 0, 0]])
