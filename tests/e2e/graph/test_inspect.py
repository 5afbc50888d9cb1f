"""`castor inspect`: what it says will be public, and what it says a run will cost."""

import numpy as np
import pytest
from harness import castor, infer, node, refusal, save_mlp
from public_view import ROW, inspect, public_values, save


def test_ports_and_nodes():
    save_mlp("model.onnx")
    report = inspect()
    assert report["inputs"] == [{"name": "x", "dtype": "float32", "shape": ["batch", 4]}]
    assert report["outputs"] == [{"name": "y", "dtype": "float32", "shape": ["batch", 3]}]
    assert [each["name"] for each in report["nodes"]] == ["hidden", "gate", "head"]
    assert [each["shape"] for each in report["weights"]] == [[4, 8], [8, 3]]
    text = castor("inspect", "model.onnx").stdout
    assert all(word in text for word in ["[batch, 4]", "56 numbers in 2 weights", "gate", "rounds"])


@pytest.mark.parametrize(
    "flags", [[], ["--parties", 3], ["--public-weights"], ["--frac-bits", 20, "--parties", 5]]
)
def test_costs_are_those_of_a_run(flags):
    save_mlp("model.onnx", (40, 3000, 3))
    x = np.random.default_rng(0).normal(size=(9, 40)).astype(np.float32)
    np.save("x.npy", x)
    report = inspect("x.npy", *flags)
    _, measured = infer("model.onnx", {"x": x}, "--device", "cpu", *flags)
    for key in ["rounds", "party_bytes", "dealer_bytes", "peak_device_bytes"]:
        assert report["cost"][key] == measured[key], key
    for key in ["rounds", "dealer_bytes"]:
        assert sum(each[key] for each in report["nodes"]) == measured[key]


def test_public_weights_cost_less():
    save_mlp("model.onnx")
    secret, public = inspect()["cost"], inspect("--public-weights")["cost"]
    assert public["party_bytes"][0] < secret["party_bytes"][0]
    assert public["rounds"] < secret["rounds"]


def test_unsupported_operators_are_listed():
    save([node("Det", ["x"], ["z"]), node("TfIdfVectorizer", ["z"], ["y"])], {})
    report = inspect()
    assert (report["unsupported"], report["cost"]) == (["Det", "TfIdfVectorizer"], None)
    assert "Det, TfIdfVectorizer" in castor("inspect", "model.onnx").stdout


def test_a_model_that_needs_larger_free_sizes_is_still_described():
    save([node("Reshape", ["x", "shape"], ["y"])], {"shape": np.array([-1, 8])})
    assert "Reshape" in inspect()["problem"]
    np.save("x.npy", np.zeros((2, 4), np.float32))
    assert inspect("x.npy")["problem"] is None


def test_round_scalars_shapes_positions_and_masks_are_public():
    constants = {
        "epsilon": np.float32(0.125),
        "order": np.array([3, 2, 1, 0]),
        "keep": np.array([True, False, True, True]),
        "floor": np.float32(-np.inf),
        "shape": np.array([-1, 2]),
        "gain": ROW,
    }
    nodes = [
        node("Add", ["x", "epsilon"], ["a"]),
        node("Gather", ["a", "order"], ["b"], axis=1),
        node("Mul", ["b", "gain"], ["c"]),
        node("Where", ["keep", "c", "floor"], ["d"]),
        node("Reshape", ["d", "shape"], ["e"]),
        node("Softmax", ["e"], ["y"]),
    ]
    save(nodes, constants)
    assert public_values() == {
        "epsilon": [0.125],
        "order": [3, 2, 1, 0],
        "keep": [1, 0, 1, 1],
        "floor": ["-inf"],
        "shape": [-1, 2],
    }


@pytest.mark.parametrize(
    ("nodes", "weights"),
    [
        pytest.param([node("Mul", ["x", "w"], ["y"])], {"w": ROW[:1]}, id="one element"),
        pytest.param([node("Pow", ["x", "w"], ["y"])], {"w": ROW[2:3]}, id="an exponent"),
        pytest.param(
            [node("MatMul", ["x", "w"], ["z"]), node("Add", ["b", "z"], ["y"])],
            {"w": ROW, "b": ROW[1]},
            id="a bias of rank 0",
        ),
        pytest.param(
            [node("Gemm", ["x", "w", "b"], ["y"], transB=1)],
            {"w": ROW[None], "b": ROW[0]},
            id="a bias of rank 0 in Gemm",
        ),
        pytest.param(
            [node("ReduceMax", ["w"], ["z"], keepdims=0), node("Mul", ["x", "z"], ["y"])],
            {"w": ROW},
            id="a scalar made from a weight",
        ),
        pytest.param(
            [node("ArgMax", ["w"], ["z"]), node("Gather", ["x", "z"], ["y"], axis=1)],
            {"w": ROW},
            id="a position made from a weight",
        ),
        pytest.param(
            [node("DequantizeLinear", ["q", "s", "zero"], ["w"]), node("Mul", ["x", "w"], ["y"])],
            {"q": ROW.astype(np.int8), "s": ROW[0], "zero": np.int8(1)},
            id="quantised weights and their scale",
        ),
        pytest.param(
            [node("Scaler", ["x"], ["y"], domain="ai.onnx.ml", offset=ROW[:1], scale=ROW[1:2])],
            {},
            id="coefficients in attributes",
        ),
    ],
)
def test_what_was_learned_is_secret(nodes, weights):
    save(nodes, weights)
    report = inspect()
    assert report["problem"] is None
    assert report["weights"]
    assert report["public_constants"] == []
    shown = [
        v for each in report["nodes"] for values in each["attributes"].values() for v in values
    ]
    assert not set(shown) & set(ROW)


@pytest.mark.parametrize(
    ("maker", "steering"),
    [
        (node("Where", ["k", "one", "two"], ["w"]), ROW > 1),
        (node("Pow", ["two", "k"], ["w"]), np.arange(4)),
        # This weight is too large to be folded, so its codes stay in the graph.
        (node("Gather", ["book", "k"], ["w"]), np.zeros((9000, 4), np.int64)),
    ],
)
def test_bits_and_codes_that_make_a_weight_are_secret(maker, steering):
    numbers = {"one": np.float32(1), "two": np.float32(2), "book": np.ones((2, 1024), np.float32)}
    save([maker, node("MatMul", ["x", "w"], ["y"])], {"k": steering, **numbers})
    report = inspect()
    assert report["problem"] is None
    assert report["public_constants"] == []


@pytest.mark.parametrize(
    "makers",
    [
        [node("CastLike", ["book", "x"], ["like"]), node("Gather", ["like", "k"], ["w"])],
        [
            node("CastLike", ["one", "x"], ["like"]),
            node("Greater", ["k", "like"], ["bits"]),
            node("Where", ["bits", "one", "two"], ["w"]),
        ],
        [
            node("Shape", ["x"], ["shape"]),
            node("Expand", ["one", "shape"], ["ones"]),
            node("Cast", ["k"], ["bits"], to=9),
            node("Where", ["bits", "ones", "two"], ["w"]),
        ],
    ],
)
def test_codes_stay_secret_beside_an_inputs_type_or_shape(makers):
    numbers = {"one": np.float32(1), "two": np.float32(2), "book": ROW}
    save([*makers, node("Mul", ["x", "w"], ["y"])], {"k": np.array([3, 0, 2, 1]), **numbers})
    assert inspect()["problem"] is None
    assert set(public_values()) <= {"one", "two"}


def test_a_table_of_integers_that_the_input_indexes_is_secret():
    nodes = [node("Gather", ["table", "x"], ["rows"]), node("Gather", ["w", "rows"], ["y"])]
    save(nodes, {"table": np.array([2, 0, 3]), "w": ROW}, np.int64)
    assert public_values() == {}


def test_a_shape_made_from_an_input_is_refused():
    save([node("NonZero", ["x"], ["y"])], {})
    assert "depends on the secret input 'x'" in refusal("inspect", "model.onnx")


# Each takes the list of one integer k.
STEERED = [
    [node("Reshape", ["x", "k"], ["y"])],
    [node("Expand", ["x", "k"], ["y"])],
    [node("Unsqueeze", ["x", "k"], ["y"])],
    [node("ReduceSum", ["x", "k"], ["y"])],
    [node("Slice", ["x", "k", "k"], ["y"])],
    [node("Split", ["x", "k"], ["y"])],
    [node("TopK", ["x", "k"], ["y", "places"])],
    [node("ConstantOfShape", ["k"], ["y"])],
    [node("Concat", ["k", "k"], ["pair"], axis=0), node("Tile", ["x", "pair"], ["y"])],
    [node("Concat", ["k"] * 4, ["pads"], axis=0), node("Pad", ["x", "pads"], ["y"])],
    [node("Squeeze", ["k"], ["n"]), node("Trilu", ["x", "n"], ["y"])],
    [node("Squeeze", ["k"], ["n"]), node("Range", ["n", "n", "n"], ["y"])],
]


@pytest.mark.parametrize("steered", STEERED, ids=lambda nodes: nodes[-1].op_type)
def test_a_shape_made_from_a_weight_is_refused(steered):
    for maker in node("ArgMax", ["w"], ["k"]), node("Cast", ["w"], ["k"], to=7):
        save([maker, *steered], {"w": ROW[1:2]})
        message = refusal("inspect", "model.onnx")
        assert all(words in message for words in [steered[-1].op_type, "weight 'w'", "--public"])


@pytest.mark.parametrize("dtype", [np.float32, np.int8, np.int64, bool])
def test_non_zero_of_a_weight_needs_the_owners_word(dtype):
    nodes = [node("NonZero", ["w"], ["places"]), node("Gather", ["x", "places"], ["y"], axis=1)]
    save(nodes, {"w": np.array([0, 3, 0, 5], dtype)})
    assert "--public 'w'" in refusal("inspect", "model.onnx")
    for name in "w", "places":
        shown = inspect("--public", name)["public_constants"]
        assert [each["values"] for each in shown] == [[1, 3]]
        y = infer("model.onnx", {"x": ROW[None]}, "--public", name)[0]["y"]
        assert y.ravel().tolist() == [1.5, 3.5]


def test_a_scalar_may_steer_a_shape_unless_it_is_also_computed_with():
    sizes = [
        node("Shape", ["x"], ["shape"]),
        node("Cast", ["shape"], ["real"], to=1),
        node("Mul", ["real", "s"], ["part"]),
        node("Cast", ["part"], ["ends"], to=7),
    ]
    constants = {"s": np.float32(1.3), "starts": np.array([0, 0])}
    save([*sizes, node("Slice", ["x", "starts", "ends"], ["y"])], constants)
    assert "s" in public_values()
    last = [node("Slice", ["x", "starts", "ends"], ["z"]), node("Mul", ["z", "s"], ["y"])]
    save([*sizes, *last], constants)
    assert "--public 's'" in refusal("inspect", "model.onnx")
