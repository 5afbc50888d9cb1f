"""Weights in sided form: one product for each role, and one word for each weight."""

import json

import numpy as np
import pytest
from harness import Cluster, assert_close, castor, node, port, save_model
from sided_model import WIDTH, WORDS, save_tied


def inspect(*arguments):
    return json.loads(castor("inspect", *arguments, "--json").stdout)


@pytest.mark.parametrize("parties", [2, 3])
def test_sided_weights_are_read_back_from_the_store(tmp_path, parties):
    inputs, expected = save_tied("model.onnx", 5)
    np.save("ids.npy", inputs["ids"])
    with Cluster(tmp_path / "cluster", parties) as cluster:
        cluster.start()
        cluster.castor("model", "put", "tied", "model.onnx")
        cluster.castor("run", "tied", "ids.npy", "-o", "out")
    assert_close(np.load("out/y.npy"), expected)


@pytest.mark.parametrize(("parties", "products"), [(2, 3), (3, 7)])
def test_a_tied_head_is_neither_stored_nor_masked_again(parties, products):
    save_tied("model.onnx", 1)
    report = inspect("model.onnx", "--parties", parties)
    assert (
        sum(np.prod(each["shape"]) for each in report["weights"]) < 1.01 * (WORDS + WIDTH) * WIDTH
    )
    assert report["cost"]["multiply_adds"] == products * (2 * WORDS + WIDTH) * WIDTH
    assert max(report["cost"]["party_bytes"]) < (parties - 1) * WORDS * WIDTH


def test_the_range_and_small_weights_survive_the_lost_bit():
    x = np.zeros((2, WORDS), np.float32)
    x[0, 0], x[1, 1:] = 4.1e6, 100
    weights = np.random.default_rng(0).uniform(0, 1e-3, (WORDS, WIDTH)).astype(np.float32)
    weights[0] = np.linspace(-1, 1, WIDTH)
    product = [node("MatMul", ["x", "w"], ["y"])]
    save_model("model.onnx", product, [port("x", x.shape)], [port("y", None)], {"w": weights})
    np.save("x.npy", x)
    castor("run", "model.onnx", "x.npy", "-o", "out")
    for row, expected in zip(np.load("out/y.npy"), x.astype(np.float64) @ weights, strict=True):
        assert_close(row, expected)
