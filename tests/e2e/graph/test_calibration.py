"""--calibrate: scales from samples, for tensors far above and far below the default range."""

import json
from pathlib import Path

import numpy as np
import pytest
from bundle import ML, Bundle, Const, floats, ints
from harness import assert_close, castor, infer, node, port, refusal, save_mlp, save_model
from public_view import inspect
from random_graphs import graphs, layer_norm, softmax, try_graph

SIZES = [1e-12, 1e-5, 1, 1e7, 1e14]


def normal(seed, *shape, size=1.0):
    return np.random.default_rng(seed).normal(0, size, shape).astype(np.float32)


def put(cluster, *samples, **options):
    for number, array in enumerate(samples):
        np.save(f"sample{number}.npy", array)
    files = [f"sample{number}.npy" for number in range(len(samples))]
    return cluster.castor("model", "put", "m", "model.onnx", "--calibrate", *files, **options)


def stored(cluster, **inputs):
    outputs, stats = infer("m", inputs, *cluster.flags)
    assert stats["doubtful"] is False
    return outputs["y"]


def run_on_cluster(b, cluster):
    """Each output of a bundle must be right as a share of its own size, however small that is."""
    for name in list(b.expected):
        size = np.abs(b.expected[name]).max()
        if 0 < size < 1:
            b.expect("Mul", [name, floats(1 / size, 1 / size)], b.expected.pop(name) / size)
    b.save()
    put(cluster, *b.inputs.values())
    found, stats = infer("m", b.inputs, *cluster.flags)
    assert stats["doubtful"] is False
    for name, expected in b.expected.items():
        assert_close(found[name], expected)


@pytest.mark.parametrize("size", SIZES)
def test_operators_keep_their_digits_at_any_size(cluster, size):
    b = Bundle()
    x, z = (b.normal(6, 2) * np.float32(size) for _ in range(2))
    wide, w = b.normal(3, 8, 2) * np.float32(size), b.normal(2, 2)
    exact, other = x.astype(np.float64), z.astype(np.float64)
    positive = np.abs(x)
    b.expect("MatMul", [x, Const(w)], exact @ w)
    b.expect("MatMul", [x, Const(np.abs(w) / np.float32(size))], exact @ np.abs(w) / size)
    b.expect("Mul", [x, z], exact * other)
    b.expect("Sub", [x, Const(np.abs(z[0]) * [1, -1])], exact - np.abs(z[0]) * [1, -1])
    b.expect("Pow", [positive, Const(np.float32(-2))], positive.astype(np.float64) ** -2)
    b.expect("Atan", [x * np.float32(1 / min(size, 1))], np.arctan(exact / min(size, 1)))
    b.expect("Div", [x, z], exact / other)
    b.expect("Reciprocal", [x], 1 / exact)
    b.expect("Sqrt", [positive], np.sqrt(positive))
    b.expect("Log", [positive], np.log(positive))
    b.expect("Relu", [x], np.maximum(x, 0))
    b.expect("Max", [x, z], np.maximum(x, z))
    b.expect("Tanh", [x], np.tanh(x))
    b.expect("Softplus", [np.abs(x) + 1], np.logaddexp(0, np.abs(x) + 1))
    b.expect("Softmax", [x], softmax(exact))
    b.expect("ReduceMax", [wide], wide.max(1), axes=[1], keepdims=0)
    b.expect("ReduceSum", [wide, ints(1)], wide.sum(1), keepdims=0)
    b.expect(
        "ReduceL2", [wide], np.linalg.norm(wide.astype(np.float64), axis=1, keepdims=True), axes=[1]
    )
    rows, gain = wide.reshape(3, 16), np.ones(16, np.float32)
    normalized = layer_norm(rows.astype(np.float64), gain, 1e-30)
    b.expect("LayerNormalization", [rows, Const(gain)], normalized, epsilon=1e-30)
    run_on_cluster(b, cluster)


def test_exponentials_far_from_one(cluster):
    b = Bundle()
    for centre in (-60, -10, 30, 70):
        x = b.normal(5, 2) + centre
        b.expect("Exp", [x], np.exp(x.astype(np.float64)))
    run_on_cluster(b, cluster)


def test_a_norm_whose_rows_differ_greatly_in_size(cluster):
    rows = normal(0, 4, 512) * np.float32([[3], [10], [1], [2]])
    rows[1, 7] = 33000
    gain = np.ones(512, np.float32)
    norm = node("LayerNormalization", ["x", "gain"], ["y"])
    save_model("model.onnx", [norm], [port("x", ["n", 512])], [port("y", None)], {"gain": gain})
    put(cluster, rows)
    assert_close(stored(cluster, x=rows)[[0, 2, 3]], layer_norm(rows, gain, 1e-5)[[0, 2, 3]])


def test_classical_models_with_large_and_small_features(cluster):
    b = Bundle()
    x = b.normal(9, 3) * np.float32([1e7, 1, 1e-3])
    factors = np.float32([1e-7, 2, 1e3])
    linear = {"coefficients": factors.tolist(), "intercepts": [0.5], "domain": ML}
    b.expect("LinearRegressor", [x], x @ factors[:, None] + 0.5, **linear)
    prices = {"coefficients": [30.0, 1e6, 1e8], "domain": ML}
    b.expect("LinearRegressor", [x], x @ np.float32([[30], [1e6], [1e8]]), **prices)
    scaler = {"offset": [1e7, 0.0, 0.0], "scale": factors.tolist(), "domain": ML}
    b.expect("Scaler", [x], (x - np.float32([1e7, 0, 0])) * factors, **scaler)
    run_on_cluster(b, cluster)


@pytest.mark.parametrize("mask_value", [-np.inf, -3.4e38, -1e4])
def test_masked_attention_at_other_lengths(cluster, mask_value):
    nodes = [
        node("MatMul", ["x", "query"], ["q"]),
        node("Transpose", ["x"], ["k"], perm=[0, 2, 1]),
        node("MatMul", ["q", "k"], ["scores"]),
        node("Where", ["visible", "scores", "mask"], ["masked"]),
        node("Softmax", ["masked"], ["p"]),
        node("MatMul", ["p", "x"], ["mixed"]),
        node("ReduceSum", ["mixed", "axes"], ["pooled"]),
        node("MatMul", ["pooled", "head"], ["y"]),
    ]
    query, head = normal(1, 4, 4, size=1e8), normal(2, 4, 3, size=1e5)
    weights = {"query": query, "head": head, "mask": np.float32(mask_value), "axes": [1]}
    ports = [port("x", ["n", "length", 4]), port("visible", ["n", 1, "length"], bool)]
    save_model("model.onnx", nodes, ports, [port("y", None)], weights)
    # Nothing is masked in the samples.
    put(cluster, normal(3, 8, 6, 4, size=1e-4), np.ones((8, 1, 6), bool))
    x, visible = normal(4, 2, 40, 4, size=1e-4), np.arange(40) < np.array([[[25]], [[40]]])
    p = softmax(np.where(visible, x @ query @ x.transpose(0, 2, 1), -np.inf))
    assert_close(stored(cluster, x=x, visible=visible), (p @ x).sum(1, keepdims=True) @ head)


def test_a_recurrent_layer_for_more_steps_than_the_samples(cluster):
    w, r = normal(5, 1, 3, 2, size=1e-7), normal(6, 1, 3, 3, size=0.3)
    rnn = node("RNN", ["x", "w", "r"], ["", "y"], hidden_size=3, activations=["Relu"])
    ports = [port("x", ["steps", "n", 2])], [port("y", None)]
    save_model("model.onnx", [rnn], *ports, {"w": w, "r": r})
    put(cluster, normal(7, 3, 8, 2, size=1e9))
    x, state = normal(8, 30, 2, 2, size=1e9), np.zeros((2, 3))
    for step in x:
        state = np.maximum(step @ w[0].T + state @ r[0].T, 0)
    assert_close(stored(cluster, x=x), state[None])


def test_tensors_that_hold_nothing_in_the_samples(cluster):
    nodes = [
        node("MatMul", ["a", "w"], ["rare"]),
        node("ReduceMean", ["b"], ["mean"], axes=[1]),
        node("Sub", ["b", "mean"], ["centred"]),
        node("ReduceMean", ["centred"], ["nothing"], axes=[1]),
        node("Mul", ["nothing", "b"], ["still_nothing"]),
        node("Mul", ["still_nothing", "b"], ["nor_this"]),
        node("Sum", ["rare", "nor_this", "b"], ["y"]),
    ]
    w, b = normal(9, 3, 3), normal(10, 7, 3)
    save_model("model.onnx", nodes, [port(x, ["n", 3]) for x in "ab"], [port("y", None)], {"w": w})
    put(cluster, np.zeros((7, 3), np.float32), b)
    a = normal(11, 7, 3)
    assert_close(stored(cluster, a=a, b=b), a @ w + b)


def test_a_very_negative_weight_is_no_mask_without_a_softmax(cluster):
    w, x = np.float32([-6e11, -2e10]), normal(18, 5, 2, size=1e11)
    ports = [port("x", ["n", 2])], [port("y", None)]
    save_model("model.onnx", [node("Add", ["x", "w"], ["y"])], *ports, {"w": w})
    put(cluster, x)
    assert_close(stored(cluster, x=x), x + w)


def test_a_limit_that_is_never_reached_costs_no_digits(cluster):
    nodes = [node("Clip", ["x", "low", "high"], ["y"])]
    limits = {"low": np.float32(-0.37), "high": np.float32(1.23e30)}
    save_model("model.onnx", nodes, [port("x", ["n", 4])], [port("y", None)], limits)
    x = normal(12, 5, 4)
    put(cluster, x)
    assert_close(stored(cluster, x=x), np.maximum(x, -0.37))


def test_a_calibrated_model_takes_larger_inputs_and_then_refuses(cluster):
    exact, x = save_mlp("model.onnx"), normal(13, 5, 4)
    put(cluster, x)
    assert_close(stored(cluster, x=x * 10), exact(x * 10))
    for factor, words in [(3000, "unlike the samples"), (1e6, "out of range")]:
        np.save("x.npy", x * np.float32(factor))
        assert words in refusal("run", "m", "x.npy", "-o", "out", *cluster.flags)
    assert not Path("out").exists()


def test_every_slice_of_many_samples_counts():
    w = np.full((4, 4096), 3000, np.float32)
    nodes = [
        node("MatMul", ["x", "w"], ["a"], name="wide"),
        node("ReduceMax", ["a"], ["y"], axes=[1]),
    ]
    save_model("model.onnx", nodes, [port("x", ["n", 4])], [port("y", None)], {"w": w})
    x = np.ones((700, 4), np.float32)
    x[350] = 3000
    np.save("x.npy", x)
    scales = inspect("x.npy", "--calibrate")["scales"]
    assert {"name": "wide", "of": "result", "exponent": 28} in scales


def test_inspect_lists_scales_in_steps_of_four_bits():
    save_mlp("model.onnx")
    np.save("x.npy", normal(14, 5, 4, size=1e-4))
    assert inspect()["scales"] == []
    report = inspect("x.npy", "--calibrate")
    assert report["calibrated"]
    assert report["strict"]
    assert {"name": "x", "of": "input", "exponent": -8} in report["scales"]
    assert {"first", "second", "hidden", "gate", "head"} < {x["name"] for x in report["scales"]}
    assert all(each["exponent"] % 4 == 0 for each in report["scales"])
    assert "2^-8" in castor("inspect", "model.onnx", "x.npy", "--calibrate").stdout
    assert "input 'x' is missing" in refusal("inspect", "model.onnx", "--calibrate")


def test_refusals_advise_it_and_it_helps():
    w = normal(15, 4, 4, size=1e7)
    ports = [port("x", ["n", 4])], [port("y", None)]
    save_model("model.onnx", [node("MatMul", ["x", "w"], ["y"])], *ports, {"w": w})
    x = normal(16, 3, 4)
    np.save("x.npy", x)
    assert "--calibrate" in refusal("check", "model.onnx", "x.npy")
    report = json.loads(castor("check", "model.onnx", "x.npy", "--calibrate", "--json").stdout)
    assert report["nodes"][0]["headroom_bits"] >= 8
    assert_close(infer("model.onnx", {"x": x}, "--calibrate")[0]["y"], x @ w)


def test_a_model_is_not_stored_with_bad_samples(cluster):
    save_mlp("model.onnx")
    assert "expected shape" in put(cluster, normal(17, 2, 2, 5), status=2).stderr
    assert "NaN" in put(cluster, np.full((2, 4), np.nan, np.float32), status=2).stderr
    assert "is missing" in put(cluster, status=2).stderr
    message = refusal("model", "put", "m", "model.onnx", "sample0.npy", *cluster.flags)
    assert "need --calibrate" in message
    assert json.loads(cluster.castor("model", "list", "--json").stdout)["models"] == []


def test_random_graphs_are_never_wrong_in_silence(cluster, tmp_path):
    found = [
        (seed, way, outcome)
        for seed, graph in graphs(30)
        for way, outcome, _ in try_graph(cluster, tmp_path, graph)
    ]
    assert [each for each in found if each[2] == "wrong in silence"] == []
    assert sum(each[1:] == ("calibrated", "right") for each in found) >= 16
