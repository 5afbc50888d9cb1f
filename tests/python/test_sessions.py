"""InferenceSession beside onnxruntime's, and what it does with whatever it is given."""

import itertools
from pathlib import Path

import castor_mpc as castor
import numpy as np
import onnx
import onnxruntime
import pytest
from harness import ROOT, assert_close, node, port, save_mlp, save_model

ROWS = np.random.default_rng(0).normal(size=(5, 4)).astype(np.float32)
ML = "ai.onnx.ml"


@pytest.fixture(scope="module")
def mlp(tmp_path_factory):
    path = tmp_path_factory.mktemp("mlp") / "model.onnx"
    expected = save_mlp(path)
    with castor.InferenceSession(path) as session:
        yield session, expected


def described(ports):
    return [(each.name, each.type, each.shape) for each in ports]


def assert_same(got, expected):
    if isinstance(expected, list):
        assert [list(row) for row in got] == [list(row) for row in expected]
        got, expected = (np.array([list(r.values()) for r in rows]) for rows in (got, expected))
    assert (got.dtype, got.shape) == (expected.dtype, expected.shape)
    if expected.dtype.kind == "f":
        assert_close(got, expected)
    else:
        np.testing.assert_array_equal(got, expected)


def assert_like_onnxruntime(path, feed):
    model = onnx.load(path)
    model.ir_version = min(model.ir_version, 10)
    reference = onnxruntime.InferenceSession(model.SerializeToString())
    with castor.InferenceSession(model) as session:
        assert described(session.get_inputs()) == described(reference.get_inputs())
        assert described(session.get_outputs()) == described(reference.get_outputs())
        for got, expected in zip(session.run(None, feed), reference.run(None, feed), strict=True):
            assert_same(got, expected)


@pytest.mark.parametrize(
    "case",
    sorted((ROOT.parent / "shared/models").glob("*/model.onnx")),
    ids=lambda p: p.parent.name,
)
def test_trained_models_give_what_onnxruntime_gives(case):
    files = [file for file in case.parent.glob("*.npy") if file.stem != "labels"]
    assert_like_onnxruntime(case, {file.stem: np.load(file)[:4] for file in files})


@pytest.mark.parametrize("keys", [[7, -2], ["good", "très risqué"]])
def test_a_zipmap_is_a_list_of_dicts_and_labels_keep_their_type(keys):
    kind = "strings" if isinstance(keys[0], str) else "ints"
    scores = onnx.helper.make_tensor_type_proto(onnx.TensorProto.FLOAT, [])
    key_type = onnx.TensorProto.STRING if kind == "strings" else onnx.TensorProto.INT64
    maps = onnx.helper.make_sequence_type_proto(onnx.helper.make_map_type_proto(key_type, scores))
    weights = {"coefficients": [1.0, -2, 0.5, 3, -1, 2, 0, 1], "intercepts": [0.3, -0.2]}
    named = {f"classlabels_{kind}": keys}
    zipped = {"classlabels_strings" if kind == "strings" else "classlabels_int64s": keys}
    save_model(
        "m.onnx",
        [
            node("LinearClassifier", ["x"], ["label", "z"], domain=ML, **weights, **named),
            node("ZipMap", ["z"], ["scores"], domain=ML, **zipped),
        ],
        [port("x", [None, 4])],
        [
            port("label", [None], str if kind == "strings" else np.int64),
            onnx.helper.make_value_info("scores", maps),
        ],
    )
    assert_like_onnxruntime("m.onnx", {"x": ROWS})


def test_each_type_goes_in_and_comes_out():
    types = [np.float16, np.float64, np.int8, np.uint8, np.int32, np.int64, np.bool_]
    names = [np.dtype(each).name for each in types]
    save_model(
        "m.onnx",
        [node("Identity", [name], [f"{name}_out"]) for name in names],
        [port(name, ["n"], name) for name in names],
        [port(f"{name}_out", ["n"], name) for name in names],
    )
    assert_like_onnxruntime("m.onnx", {name: np.array([0, 1, 100]).astype(name) for name in names})


def test_a_script_for_onnxruntime_needs_only_its_import_changed():
    expected = save_mlp("m.onnx")
    options = castor.SessionOptions()
    options.graph_optimization_level = castor.GraphOptimizationLevel.ORT_ENABLE_ALL
    options.intra_op_num_threads = 2
    providers = [("CUDAExecutionProvider", {"device_id": 0}), "CPUExecutionProvider"]
    session = castor.InferenceSession("m.onnx", sess_options=options, providers=providers)
    assert session.get_providers() == castor.get_available_providers() == ["CPUExecutionProvider"]
    names = [session.get_outputs()[0].name]
    assert_close(session.run(names, {session.get_inputs()[0].name: ROWS})[0], expected(ROWS))


def test_a_model_is_a_path_or_bytes_and_the_parties_can_be_chosen():
    expected = save_mlp("m.onnx")
    for parties, source in [(2, Path("m.onnx")), (3, Path("m.onnx").read_bytes())]:
        with castor.InferenceSession(source, parties=parties) as session:
            assert session.stats is None
            assert_close(session.run(None, {"x": ROWS})[0], expected(ROWS))
            assert session.stats["devices"] == ["cpu"] * parties
            assert min(session.stats["party_bytes"]) > 0
        with pytest.raises(castor.Error, match="closed"):
            session.run(None, {"x": ROWS})


def test_arrays_of_any_layout_and_byte_order(mlp):
    session, expected = mlp
    unaligned = np.frombuffer(b"\0" + ROWS.tobytes(), np.float32, offset=1).reshape(ROWS.shape)
    for given in [
        ROWS.astype(">f4"),
        ROWS.astype(np.float64),
        np.asfortranarray(ROWS),
        ROWS[::-2, ::-1],
        np.broadcast_to(ROWS[0], (3, 4)),
        unaligned,
        ROWS.tolist(),
        np.arange(8, dtype=">i2").reshape(2, 4),
        np.ma.masked_array(ROWS),
    ]:
        assert_close(session.run(None, {"x": given})[0], expected(np.asarray(given)))


@pytest.mark.parametrize(
    ("outputs", "feed", "cause"),
    [
        (None, {}, "missing: 'x'"),
        (None, {"x": ROWS, "z": ROWS}, "no input 'z'; the inputs are 'x'"),
        (["z"], {"x": ROWS}, "no output 'z'; the outputs are 'y'"),
        (None, [ROWS], "a dict by name, not list"),
        (None, {"x": ROWS[:, :3]}, r"expected shape \[batch, 4\], but found \[5, 3\]"),
        (None, {"x": ROWS.astype(str)}, "'x' must hold float32 numbers"),
        (None, {"x": ROWS.astype(complex)}, "its type is complex128"),
        (None, {"x": [[1, 2], [3]]}, "'x' is no array"),
        (None, {"x": ROWS * np.nan}, "NaN"),
        (None, {"x": np.ma.masked_greater(ROWS, 0)}, "NaN"),
        (None, {"x": ROWS * 1e30}, "input 'x'"),
        (None, {"x": np.zeros((1,) * 12)}, "over 10 axes"),
        (None, {"x": np.broadcast_to(np.float32(0), (2**40, 4))}, "over 268435456 elements"),
    ],
)
def test_errors_name_the_cause_and_the_session_goes_on(mlp, outputs, feed, cause):
    session, expected = mlp
    with pytest.raises(castor.InvalidError, match=cause):
        session.run(outputs, feed)
    assert_close(session.run(None, {"x": ROWS})[0], expected(ROWS))


def test_integers_are_never_rounded_or_wrapped():
    save_model(
        "m.onnx",
        [node("Neg", ["x"], ["y"])],
        [port("x", [1], np.int64)],
        [port("y", [1], np.int64)],
    )
    with castor.InferenceSession("m.onnx") as session:
        assert session.run(None, {"x": [3.0]})[0].tolist() == [-3]
        for given in ([3.5], np.array([2**63 + 5], np.uint64), [2**53 + 1], [np.nan]):
            with pytest.raises(castor.InvalidError, match="input 'x'"):
                session.run(None, {"x": given})


def test_no_argument_does_worse_than_raise_an_error_of_castors(mlp):
    session, _ = mlp
    save_mlp("m.onnx")
    odd = [
        None,
        -1,
        2**80,
        1.5,
        "",
        "a\0b",
        "\ud800",
        "x" * 9999,
        b"\xff",
        [None],
        {1: 2},
        object(),
    ]
    odd += [ROWS, {"x": None}, {"x": object()}, {"x": np.zeros((0, 4))}]
    with castor.LocalCluster() as cluster:
        cluster.put("m", "m.onnx")
        calls = [
            castor.InferenceSession,
            cluster.session,
            cluster.remove,
            cluster.inspect,
            lambda given: castor.LocalCluster(given),
            lambda given: castor.LocalCluster(9, given),
            lambda given: castor.connect(given, given),
            lambda given: cluster.put(given, "m.onnx"),
            lambda given: cluster.session("m", slice_rows=given),
            lambda given: cluster.inspect("m", given, given),
            lambda given: cluster.inspect("m", {"x": given}),
            lambda given: session.run(given, given),
            lambda given: session.run(None, {"x": given}),
        ]
        for key in castor._models.ModelOptions.__optional_keys__:
            calls.append(lambda given, key=key: cluster.put("n", "m.onnx", **{key: given}))
        refused = 0
        for call, given in itertools.product(calls, odd):
            try:
                call(given)
            except castor.Error:
                refused += 1
    assert refused > len(calls) * len(odd) / 2
