"""The range alarm on a cluster, and what a client can read in its outputs."""

import json
import math

import numpy as np
import pytest
from harness import Cluster, assert_close, node, port, refusal, save_model


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with Cluster(tmp_path_factory.mktemp("alarm")) as running:
        running.start()
        yield running


def put(cluster, name, nodes, weights, *flags, columns=1, dtype=np.float32):
    ports = [port("x", ["n", columns], dtype)], [port("y", None, dtype)]
    cluster.castor("model", "put", name, save_model("m.onnx", nodes, *ports, weights), *flags)


def arguments(name, x, *flags):
    np.save("x.npy", x)
    return ["run", name, "x.npy", "-o", "out", "--stats", "stats.json", "--quiet", *flags]


def run(cluster, name, x, *flags):
    done = cluster.castor(*arguments(name, x, *flags))
    with open("stats.json") as file:
        stats = json.load(file)
    assert stats["doubtful"] == ("warning" in done.stderr)
    return np.load("out/y.npy"), stats


SQUARE = [node("Mul", ["x", "x"], ["y"])]


def column(*values):
    return np.float32(values).reshape(-1, 1)


def test_room_is_quiet_little_room_warns_and_none_fails(cluster, tmp_path):
    put(cluster, "square", SQUARE, {})
    message = refusal(*arguments("square", column(1, 2600)), *cluster.flags)
    assert "left its range" in message and "--calibrate" in message
    assert not (tmp_path / "out").exists()
    assert "near the end" in refusal(
        *arguments("square", column(1, 2000), "--strict"), *cluster.flags
    )

    costs = []
    for largest, doubtful in (100, False), (2000, True):
        y, stats = run(cluster, "square", column(1, largest))
        assert_close(y, column(1, largest) ** 2)
        assert stats["doubtful"] == doubtful
        costs.append([stats[key] for key in ("rounds", "party_bytes", "dealer_bytes")])
    assert costs[0] == costs[1]

    # Every job ended well as far as a daemon can tell.
    for role in cluster.roles:
        assert not {"range", "failed", "cancelled", "doubt"} & set(cluster.log(role).split())


def test_an_early_slice_raises_the_alarm_for_the_whole_job(cluster):
    put(cluster, "square", SQUARE, {})
    _, stats = run(cluster, "square", column(2000, 1, 2, 3, 4), "--slice-rows", "2")
    assert stats["doubtful"] and stats["slices"] == 3


def test_the_owner_can_make_a_doubt_a_refusal(cluster):
    put(cluster, "strict", [node("Reciprocal", ["x"], ["y"])], {}, "--strict")
    assert_close(run(cluster, "strict", column(0.01))[0], column(100))
    assert "too small" in refusal(*arguments("strict", column(1e-5)), *cluster.flags)


@pytest.mark.parametrize("bits", [0, 5, 14, 20])
def test_outputs_are_rounded_exactly_to_the_owners_grid(cluster, bits):
    flags = [] if bits == 14 else ["--output-bits", bits]
    put(cluster, "negate", [node("Neg", ["x"], ["y"])], {}, *flags, dtype=np.float64)
    x = np.random.default_rng(bits).integers(-(2**45), 2**45, (3000, 1)) * 2.0**-40
    x[:3, 0] = np.array([0.5, -0.5, 1.5]) * 2.0**-bits
    expected = np.floor(-x * 2.0**bits + 0.5) * 2.0**-bits
    np.testing.assert_array_equal(run(cluster, "negate", x)[0], expected)


def test_repeating_a_row_shows_no_weight_of_the_last_layer(cluster):
    """Each hidden value is rounded up or down at random, which moves the output by its weight."""
    random = np.random.default_rng(1)
    weights = {"first": random.uniform(0.1, 1, (3, 11)), "last": random.uniform(0.1, 1, (11, 1))}
    layers = [
        node("MatMul", ["x", "first"], ["sums"]),
        node("Relu", ["sums"], ["hidden"]),
        node("MatMul", ["hidden", "last"], ["y"]),
    ]
    put(cluster, "layers", layers, weights, columns=3, dtype=np.float64)
    y, _ = run(cluster, "layers", np.tile(random.uniform(0.1, 1, 3), (4000, 1)))
    seen, counts = np.unique(y, return_counts=True)
    moves = np.abs(seen - seen[counts.argmax()]) * 2**16
    found = [weight for weight in weights["last"].flat if np.abs(moves - weight).min() < 1e-6]
    assert not found
    assert len(seen) <= 4


def test_no_common_divisor_of_the_outputs_shows_a_hidden_norm(cluster):
    """Every element of a normalised vector is a whole multiple of the same inverse norm."""
    random = np.random.default_rng(2)
    weights = {"w": random.normal(size=(3, 16))}
    direction = [
        node("MatMul", ["x", "w"], ["h"]),
        node("ReduceL2", ["h"], ["norm"], axes=[1]),
        node("Reciprocal", ["norm"], ["inverse"]),
        node("Mul", ["h", "inverse"], ["y"]),
    ]
    put(cluster, "direction", direction, weights, columns=3, dtype=np.float64)
    x = random.normal(size=(20, 3))
    y, _ = run(cluster, "direction", x)
    norms = np.linalg.norm(x @ weights["w"], axis=1, keepdims=True)
    assert_close(y, x @ weights["w"] / norms)
    for row in y:
        divisor = math.gcd(*(int(value * 2**62) for value in row))
        assert divisor // (divisor & -divisor) == 1, "the divisor has the inverse norm's digits"


@pytest.mark.parametrize("product", ["MatMul", "Mul", "Div"])
def test_a_large_weight_is_a_doubt_only_where_the_outputs_are_small(cluster, product):
    costs = []
    for factor, x, doubtful in (1.1, 1e-4, False), (9000.5, 1, False), (9000.5, 1e-4, True):
        weights = {"w": np.float32([[1 / factor if product == "Div" else factor]])}
        nodes = [node("Relu", ["x"], ["rounded"]), node(product, ["rounded", "w"], ["y"])]
        put(cluster, "magnified", nodes, weights)
        y, stats = run(cluster, "magnified", column(x, x / 2))
        assert stats["doubtful"] == doubtful
        if not doubtful:
            assert_close(y, column(x, x / 2) * factor)
        costs.append([stats[key] for key in ("rounds", "party_bytes", "dealer_bytes")])
    assert costs[0] == costs[1] == costs[2]


def test_an_integer_input_must_fit_the_type_that_it_is_cast_to(cluster):
    casts = [node("Cast", ["x"], ["byte"], to=2), node("Cast", ["byte"], ["y"], to=7)]
    put(cluster, "bytes", casts, {}, dtype=np.int64)
    assert run(cluster, "bytes", np.int64([[255], [0]]))[0].tolist() == [[255], [0]]
    assert "from 0 to 255" in refusal(*arguments("bytes", np.int64([[300]])), *cluster.flags)


def test_wide_learnt_bounds_raise_no_doubt(cluster):
    nodes = [node("Mul", ["x", "x"], ["square"]), node("Clip", ["square", "low", "high"], ["y"])]
    put(cluster, "clip", nodes, {"low": np.float32(-64504.5), "high": np.float32(64504.5)})
    y, stats = run(cluster, "clip", column(1, 2))
    assert_close(y, column(1, 4))
    assert not stats["doubtful"]


@pytest.mark.parametrize("last", ["Identity", "Cast"])
def test_a_large_public_factor_is_a_doubt_only_for_a_rounded_value(cluster, last):
    end = node(last, ["scaled"], ["y"], **({"to": 7} if last == "Cast" else {}))
    for first in "Abs", "Relu":
        nodes = [node(first, ["x"], ["size"]), node("Mul", ["size", "k"], ["scaled"]), end]
        ports = [port("x", ["n", 1])], [port("y", None, np.int64 if last == "Cast" else np.float32)]
        model = save_model("m.onnx", nodes, *ports, {"k": np.float32(1e4)})
        cluster.castor("model", "put", "factor", model)
        assert run(cluster, "factor", column(1.5e-4))[1]["doubtful"] == (first == "Relu")
