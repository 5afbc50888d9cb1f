"""A bad model, array or call exits 2 with one line that names the cause, and writes nothing."""

import os
from pathlib import Path

import numpy as np
import pytest
from harness import castor, node, port, refusal, save_mlp, save_model


@pytest.fixture(autouse=True)
def _a_good_call(_in_own_folder):
    save_mlp("m.onnx")
    np.save("x.npy", np.ones((2, 4), np.float32))


def refused_run(*flags):
    before = sorted(os.listdir())
    message = refusal("run", "m.onnx", "x.npy", "-o", "out", "--stats", "stats.json", *flags)
    assert sorted(os.listdir()) == before
    return message


@pytest.mark.parametrize(("kept", "reason"), [(0, "empty"), (0.5, "cut off"), (0.9, "cut off")])
def test_part_of_a_model(kept, reason):
    whole = Path("m.onnx").read_bytes()
    Path("m.onnx").write_bytes(whole[: int(kept * len(whole))])
    message = refused_run()
    assert "m.onnx" in message
    assert reason in message


def test_a_missing_model():
    os.remove("m.onnx")
    assert "m.onnx: No such file" in refused_run()


def test_unsupported_operators_are_all_named():
    nodes = [
        node("Det", ["x"], ["a"]),
        node("DFT", ["a"], ["b"]),
        node("Shuffle", ["b"], ["y"], domain="org.example"),
    ]
    save_model("m.onnx", nodes, [port("x", [2, 4])], [port("y", None)])
    message = refused_run()
    assert all(name in message for name in ["Det", "DFT", "Shuffle"]), message


@pytest.mark.parametrize(
    ("array", "reason"),
    [
        (np.ones((2, 5)), "expected shape [?, 4], found [2, 5]"),
        (np.ones((4, 2)), "transposed"),
        (np.ones((2, 2, 4)), "expected shape [?, 4], found [2, 2, 4]"),
        (np.ones((2, 4), complex), "real numbers or text, found complex"),
        (np.full((2, 4), "a"), "found text"),
        (np.full((2, 4), None), "found Python objects"),
    ],
)
def test_a_wrong_shape_or_type(array, reason):
    np.save("x.npy", array)
    message = refused_run()
    assert "input 'x': x.npy" in message
    assert reason in message


def test_fractions_for_integers():
    ports = [port("x", [2], np.int64)], [port("y", [2], np.int64)]
    save_model("m.onnx", [node("Neg", ["x"], ["y"])], *ports)
    np.save("x.npy", [1, 2.5])
    assert "expected int64, found float64 with a value at [1]" in refused_run()


@pytest.mark.parametrize("flags", [[], ["--no-check"]])
@pytest.mark.parametrize(
    ("value", "reason"), [(np.nan, "NaN"), (-np.inf, "infinit"), (1e7, "range"), (1e300, "range")]
)
def test_a_value_that_cannot_be_shared(value, reason, flags):
    x = np.ones((2, 4))
    x[1, 2] = value
    np.save("x.npy", x)
    message = refused_run(*flags)
    assert all(part in message for part in ["'x'", "[1, 2]", reason]), message


def test_overflow_inside_the_model_names_the_node():
    nodes = [node("Mul", ["x", "x"], ["y"], name="square")]
    save_model("m.onnx", nodes, [port("x", [2])], [port("y", [2])])
    np.save("x.npy", [1.0, 1e5])
    assert "square" in refused_run()


def test_two_outputs_with_one_file_name():
    nodes = [node("Neg", ["x"], ["a/b"]), node("Relu", ["x"], ["a:b"])]
    save_model("m.onnx", nodes, [port("x", [2, 4])], [port("a/b", [2, 4]), port("a:b", [2, 4])])
    assert "'a/b' and 'a:b' would both be written to out/a_b.npy" in refused_run()


def test_an_output_folder_that_is_a_file_is_kept():
    Path("out").write_text("mine")
    assert "cannot write out/y.npy" in refused_run()
    assert Path("out").read_text() == "mine"


@pytest.mark.parametrize(
    ("flags", "reason"),
    [
        (["--parties", "9"], "from 2 to 8"),
        (["--parties", "two"], "not 'two'"),
        (["--parties", "3", "--device", "cpu,cpu"], "2 devices are given for 3 parties"),
        (["--device", "tpu"], "unknown device 'tpu'"),
        (["--frac-bits", "0"], "from 12 to 22"),
        (["--format", "xml"], "table, csv or json"),
        (["--top", "0"], "1 or more"),
        (["--labels", "absent.txt"], "absent.txt: No such file"),
        (["--cluster", "cluster.ini"], "model put"),
    ],
)
def test_a_bad_option(flags, reason):
    assert reason in refused_run(*flags)


def test_a_missing_gpu_is_an_error_with_the_reason():
    done = castor("run", "m.onnx", "x.npy", "-o", "out", "--device", "cuda", status=1)
    (message,) = done.stderr.splitlines()
    assert "cuda:0 is not available: " in message
    assert any(reason in message for reason in ["without CUDA", "NVIDIA driver", "cannot start"])
    assert not os.path.exists("out")
