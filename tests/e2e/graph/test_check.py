"""`castor check`, and the same check at the start of a local run."""

import json
from pathlib import Path

import numpy as np
import pytest
from harness import assert_close, castor, infer, node, port, refusal, save_mlp, save_model

X = np.random.default_rng(0).normal(size=(5, 4)).astype(np.float32)


def save(nodes, weights=None, dtype=np.float32):
    save_model("model.onnx", nodes, [port("x", ["batch", 4])], [port("y", None, dtype)], weights)


def check(x, *flags, status=0):
    np.save("x.npy", np.asarray(x, np.float32))
    done = castor("check", "model.onnx", "x.npy", "--json", *flags, status=status)
    return json.loads(done.stdout)


def assert_refused(x, *words):
    """Both `check` and `run` refuse, and give the same reason."""
    np.save("x.npy", np.asarray(x, np.float32))
    for command in [["check"], ["run", "-o", "out"]]:
        message = refusal(*command, "model.onnx", "x.npy")
        assert all(word in message for word in words), message
    assert not Path("out").exists()


def test_it_reports_sizes_errors_and_headroom():
    exact = save_mlp("model.onnx")
    small, large = check(X), check(X * 1024)
    output = small["outputs"][0]
    assert small["passed"]
    assert output["largest"] == pytest.approx(np.abs(exact(X)).max())
    assert 0 < output["error"] < output["allowed_error"]
    spare = [min(each["headroom_bits"] or 64 for each in r["nodes"]) for r in (small, large)]
    assert spare[0] - spare[1] == pytest.approx(10, abs=0.1)
    text = castor("check", "model.onnx", "x.npy").stdout
    assert all(word in text for word in ["headroom", "gate", "allowed"])


def test_an_overflow_names_its_node():
    nodes = [
        node("MatMul", ["x", "w"], ["a"], name="blows_up"),
        node("Relu", ["a"], ["b"], name="gate"),
        node("Tanh", ["b"], ["y"], name="hides_it"),
    ]
    save(nodes, {"w": np.full((4, 4), 3000, np.float32)})
    assert check(X)["passed"]
    assert_refused(X * 3000, "node 'blows_up'", "overflows")
    report = check(X * 3000, status=2)
    assert not report["passed"]
    assert report["nodes"][0]["headroom_bits"] < 0
    assert "its range" in refusal("run", "model.onnx", "x.npy", "--no-check", "--strict")


def test_the_last_row_of_a_large_batch_is_checked():
    weights = {"w": np.full((4, 2048), 3000, np.float32)}
    save([node("MatMul", ["x", "w"], ["a"], name="wide"), node("Relu", ["a"], ["y"])], weights)
    x = np.zeros((1100, 4), np.float32)
    x[-1] = 3000
    assert "node 'wide'" in check(x, status=2)["problem"]


def test_lost_precision_names_a_node():
    nodes = [
        node("Mul", ["x", "w"], ["a"], name="shrinks"),
        node("Mul", ["a", "big"], ["b"], name="magnifies"),
        node("Mul", ["b", "big"], ["y"], name="again"),
    ]
    save(nodes, {"w": np.full(4, 1e-8, np.float32), "big": np.full(4, 1e4, np.float32)})
    assert_refused(X, "precision", "output 'y'", "node '")


@pytest.mark.parametrize(("kind", "bad"), [("Log", -1), ("Reciprocal", 0), ("Sqrt", -4)])
def test_a_value_outside_a_functions_domain(kind, bad):
    save([node(kind, ["x"], ["a"], name="function"), node("Neg", ["a"], ["y"])])
    assert check([[1, 2, 3, 4]])["passed"]
    assert_refused([[1, 2, bad, 4]], "node 'function'")


@pytest.mark.parametrize(("bad", "word"), [(np.nan, "NaN"), (1e12, "out of range")])
def test_a_bad_input_is_named_with_its_position(bad, word):
    save_mlp("model.onnx")
    x = X.copy()
    x[3, 2] = bad
    assert_refused(x, "input 'x'", "[3, 2]", word)


def test_scores_that_tie_within_the_margin_may_give_either_label():
    nodes = [node("Mul", ["x", "w"], ["scores"]), node("ArgMax", ["scores"], ["y"], axis=1)]
    save(nodes, {"w": np.full(4, 1e-4, np.float32)}, np.int64)
    report = check([[0, 1e-9, 0, 0]])
    assert report["passed"]
    assert report["outputs"][0]["error"] == 1


@pytest.mark.parametrize("bits", range(12, 23))
def test_every_number_of_fractional_bits(bits):
    w = np.random.default_rng(1).normal(size=(4, 6)).astype(np.float32)
    nodes = [
        node("MatMul", ["x", "w"], ["a"]),
        node("LayerNormalization", ["a", "gain"], ["b"]),
        node("Tanh", ["b"], ["c"]),
        node("Softmax", ["c"], ["y"]),
    ]
    save(nodes, {"w": w, "gain": np.ones(6, np.float32)})
    a = X @ w
    scores = np.exp(np.tanh((a - a.mean(1, keepdims=True)) / a.std(1, keepdims=True)))
    outputs, _ = infer("model.onnx", {"x": X}, "--frac-bits", bits)
    assert_close(outputs["y"], scores / scores.sum(1, keepdims=True))


@pytest.mark.parametrize("bits", [11, 23])
def test_other_numbers_of_fractional_bits_are_refused(bits):
    save_mlp("model.onnx")
    np.save("x.npy", X)
    assert "12 to 22" in refusal("check", "model.onnx", "x.npy", "--frac-bits", bits)


def test_an_overflow_counts_even_where_its_result_hardly_does():
    nodes = [
        node("Transpose", ["x"], ["a"]),
        node("Exp", ["a"], ["b"], name="grows"),
        node("Tanh", ["b"], ["y"]),
    ]
    save(nodes)
    assert check([[1, 2, 14, -50]])["passed"]
    assert_refused([[1, 2, 16, -50]], "node 'grows'", "overflows")


def test_coordinates_of_different_ranges_are_no_overflow():
    nodes = [node("Cast", ["x"], ["at"], to=7), node("GatherND", ["table", "at"], ["y"])]
    table = np.arange(24, dtype=np.float32).reshape(2, 12)
    save_model("model.onnx", nodes, [port("x", [1, 2])], [port("y", [1])], {"table": table})
    assert check([[1, 11]])["outputs"][0]["largest"] == 23


def test_an_overflow_inside_a_node_is_not_blamed_on_the_next():
    nodes = [
        node("LayerNormalization", ["x", "gain"], ["a"], name="norm"),
        node("Mul", ["a", "a"], ["y"], name="square"),
    ]
    save(nodes, {"gain": np.ones(4, np.float32)})
    x = [[46400, -46400, 0, 1]]
    assert_refused(x, "node 'norm'", "overflows")
    assert check(x, "--frac-bits", 14)["passed"]


@pytest.mark.parametrize(("to", "name", "bad"), [(2, "uint8", -1), (3, "int8", 128)])
def test_an_integer_that_would_wrap_around_is_refused(to, name, bad):
    narrow = node("Cast", ["x"], ["a"], to=to, name="narrows")
    save([narrow, node("Cast", ["a"], ["y"], to=1)])
    assert check([[0, 1, 2, 127]])["passed"]
    assert_refused([[0, 1, bad, 127]], "node 'narrows'", f"does not fit in {name}")


@pytest.mark.parametrize("shape", [(), (4,)], ids=["public", "secret"])
@pytest.mark.parametrize(
    ("operator", "dtype", "left", "right", "wrapped"),
    [("Sub", np.uint8, 1, 100, 157), ("Add", np.int8, 100, 100, -56)],
)
def test_constant_integers_wrap_around(shape, operator, dtype, left, right, wrapped):
    nodes = [
        node(operator, ["left", "right"], ["a"]),
        node("Cast", ["a"], ["b"], to=1),
        node("Add", ["x", "b"], ["y"]),
    ]
    save(nodes, {"left": np.full(shape, left, dtype), "right": np.full(shape, right, dtype)})
    assert_close(infer("model.onnx", {"x": X})[0]["y"], X + wrapped)


@pytest.mark.parametrize(
    ("maker", "k"),
    [
        (node("Mul", ["k", "k"], ["a"], name="outgrows"), np.int32(2**31 - 1)),
        (node("ReduceSum", ["k"], ["a"], name="outgrows"), np.full(2, 2**31 - 1, np.int32)),
        (node("Cast", ["k"], ["a"], to=6, name="outgrows"), np.float32(3e9)),
    ],
)
def test_a_constant_that_has_no_sure_wrapped_value_is_refused(maker, k):
    save([maker, node("Cast", ["a"], ["b"], to=1), node("Add", ["x", "b"], ["y"])], {"k": k})
    assert_refused(X, "node 'outgrows'", "does not fit in int32")


def test_with_no_check_the_alarm_refuses_an_integer_outside_its_type():
    save([node("Cast", ["x"], ["y"], to=2)], dtype=np.uint8)
    np.save("x.npy", np.array([[300, 2, 0, 5]], np.float32))
    message = refusal("run", "model.onnx", "x.npy", "--no-check", "-o", "out")
    assert "an integer its type" in message
    assert not Path("out").exists()


def test_an_integer_overflow_gives_the_limit_of_integers():
    nodes = [node("Cast", ["x"], ["a"], to=7), node("Mul", ["a", "a"], ["y"], name="square")]
    save(nodes, dtype=np.int64)
    assert check([[0, 1, 2, 60000]])["passed"]
    assert_refused([[0, 1, 2, 70000]], "node 'square'", f"integers must stay within {2**32}")


def test_a_flipped_tie_is_not_called_an_overflow():
    nodes = [
        node("MatMul", ["x", "w"], ["a"]),
        node("Greater", ["a", "zeros"], ["above"], name="decides"),
        node("Where", ["above", "zeros", "high"], ["y"]),
    ]
    weights = {"w": np.eye(4), "zeros": np.zeros(4), "high": np.full(4, 900)}
    save(nodes, {name: array.astype(np.float32) for name, array in weights.items()})
    assert_refused([[1, 1e-12, 2, 3]], "node 'decides'", "tie")
    assert "overflow" not in refusal("check", "model.onnx", "x.npy")


def test_it_says_whether_a_job_would_be_doubtful():
    save_mlp("model.onnx")
    assert not check(X)["doubtful"]
    assert check(X * 100000)["doubtful"]
    assert "--calibrate" in castor("check", "model.onnx", "x.npy").stderr
    assert "strict" in refusal("check", "model.onnx", "x.npy", "--strict")
    assert not check(X * 100000, "--calibrate")["doubtful"]


def test_coarse_outputs_are_no_error():
    save_mlp("model.onnx")
    assert 0.01 < check(X, "--output-bits", 2)["outputs"][0]["error"] < 0.126
