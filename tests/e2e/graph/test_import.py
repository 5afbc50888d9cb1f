"""Reading ONNX files: what exporters write, and what must be refused."""

from pathlib import Path

import numpy as np
import onnx
import pytest
from harness import assert_close, infer, node, port, refusal, save_mlp, save_model, tensor
from onnx import helper, numpy_helper

X = np.random.default_rng(0).normal(size=(3, 4)).astype(np.float32)
W = np.random.default_rng(1).normal(size=(4, 4)).astype(np.float32)


def save(nodes, weights=None, opset=17):
    ports = [port("x", ["batch", 4])], [port("y", None)]
    return save_model("model.onnx", nodes, *ports, weights, opset)


def answer(path="model.onnx", x=X):
    return infer(path, {"x": x})[0]["y"]


def refused(path="model.onnx"):
    np.save("x.npy", X)
    message = refusal("run", path, "x.npy", "-o", "out")
    assert not Path("out").exists()
    return message


def save_external(location, data=W, length=W.nbytes):
    """Writes folder/model.onnx, whose weight is said to be at `location`, and folder/w.bin."""
    model = onnx.load(str(save([node("MatMul", ["x", "w"], ["y"])], {"w": W})))
    weight = model.graph.initializer[0]
    weight.ClearField("raw_data")
    weight.data_location = onnx.TensorProto.EXTERNAL
    for key, value in {"location": location, "offset": 8, "length": length}.items():
        if value:
            weight.external_data.add(key=key, value=str(value))
    Path("folder").mkdir()
    Path("folder/model.onnx").write_bytes(model.SerializeToString())
    Path("folder/w.bin").write_bytes(bytes(8) + data.tobytes())
    return "folder/model.onnx"


def test_shared_weights_listed_as_inputs_and_nodes_out_of_order():
    nodes = [
        node("MatMul", ["first", "turned"], ["out/put"]),
        node("Transpose", ["alias"], ["turned"]),
        node("MatMul", ["input.1", "w"], ["first"]),
        node("Identity", ["w"], ["alias"]),
        node("Identity", ["input.1"], ["echo"]),
    ]
    inputs = [port("w", [4, 4]), port("input.1", [None, 4])]
    save_model("model.onnx", nodes, inputs, [port("out/put", None), port("echo", None)], {"w": W})
    outputs, _ = infer("model.onnx", {"input.1": X})
    assert_close(outputs["out_put"], X @ W @ W.T)
    assert_close(outputs["echo"], X)


def test_external_data():
    assert_close(answer(save_external("w.bin")), X @ W)


def test_external_data_with_no_length_ends_with_its_shape():
    assert_close(answer(save_external("w.bin", np.vstack([W, W]), length=None)), X @ W)


def save_in_cache(location):
    """Hugging Face's layout: snapshot/ has links to the files in folder/."""
    save_external(location)
    Path("snapshot").mkdir()
    Path("snapshot/model.onnx").symlink_to("../folder/model.onnx")
    return "snapshot/model.onnx"


def test_a_cache_of_links():
    path = save_in_cache("model.onnx_data")
    Path("snapshot/model.onnx_data").symlink_to("../folder/w.bin")
    assert_close(answer(path), X @ W)


@pytest.mark.parametrize("location", ["../folder/w.bin", "up.bin", "down.bin", "all/w.bin"])
def test_a_linked_model_reads_only_links_to_its_own_neighbours(location):
    path = save_in_cache(location)
    Path("folder/private").mkdir()
    for link, target in {"up.bin": "outside.bin", "down.bin": "folder/private/w.bin"}.items():
        Path(target).write_bytes(Path("folder/w.bin").read_bytes())
        Path("snapshot", link).symlink_to(f"../{target}")
    Path("snapshot/all").symlink_to("../folder")
    assert "outside the model's folder" in refused(path)


@pytest.mark.parametrize("location", ["../outside.bin", "link.bin", "{here}/outside.bin"])
def test_external_data_must_lie_in_the_models_folder(location):
    path = save_external(location.format(here=Path.cwd()))
    Path("outside.bin").write_bytes(Path("folder/w.bin").read_bytes())
    Path("folder/link.bin").symlink_to("../outside.bin")
    assert "outside the model's folder" in refused(path)


def test_external_data_that_is_short_or_missing():
    path = save_external("w.bin", W[:2])
    assert "w.bin is cut off" in refused(path)
    Path("folder/w.bin").unlink()
    assert "w.bin" in refused(path)


def test_versions_newer_than_castor_knows():
    relu = [node("Relu", ["x"], ["y"])]
    save(relu, opset=30)
    assert "opset 30 of ai.onnx, and castor reads up to 29" in refused()
    model = onnx.load(str(save(relu, opset=29)))
    model.opset_import[1].version = 6
    model.ir_version = 14
    onnx.save(model, "model.onnx")
    assert_close(answer(), np.maximum(X, 0))
    model.ir_version = 15
    onnx.save(model, "model.onnx")
    assert "IR version 15, and castor reads up to 14" in refused()
    model.ir_version = 14
    model.graph.node[0].CopyFrom(node("Binarizer", ["x"], ["y"], domain="ai.onnx.ml"))
    onnx.save(model, "model.onnx")
    assert "opset 6 of ai.onnx.ml" in refused()


def test_a_damaged_file():
    save_mlp("whole.onnx")
    whole = Path("whole.onnx").read_bytes()
    for data, cause in [(b"", "empty"), (whole[:200], "cut off"), (b"<html>", "not an ONNX")]:
        Path("model.onnx").write_bytes(data)
        assert cause in refused()


def test_unsupported_operators_are_all_named_once():
    types = ["Det", "Relu", "StringNormalizer", "Det"]
    nodes = [node(kind, [f"v{i}" if i else "x"], [f"v{i + 1}"]) for i, kind in enumerate(types)]
    save([*nodes, node("Magic", ["v4"], ["y"], domain="com.example")])
    assert refused().endswith("unsupported operators: Det, StringNormalizer, com.example.Magic")


@pytest.mark.parametrize(
    ("nodes", "weights", "cause"),
    [
        ([node("Add", ["x", "z"], ["y"]), node("Neg", ["y"], ["z"])], {}, "cycle"),
        ([node("Add", ["x", "lost"], ["y"])], {}, "'lost' is used, but"),
        ([node("Neg", ["x"], ["y"]), node("Abs", ["x"], ["y"])], {}, "'y' is defined twice"),
        ([node("Add", ["x"], ["y"], name="sum")], {}, "node 'sum' (Add): input 1 is missing"),
        ([node("Relu", ["x"], ["y"], slope=2.0)], {}, "attribute slope is not supported"),
        ([node("MatMul", ["x", "w"], ["y"], name="layer")], {"w": W[:3]}, "node 'layer'"),
        ([node("MatMul", ["x", "w"], ["y"])], {"w": W * np.nan}, "weight 'w': the value at [0, 0]"),
        ([node("MatMul", ["x", "w"], ["y"])], {"w": abs(W) * 1e9}, "out of range"),
    ],
)
def test_a_broken_graph(nodes, weights, cause):
    save(nodes, weights)
    assert cause in refused()


def test_a_local_function_with_an_attribute():
    leaky = node("LeakyRelu", ["sums"], ["result"])
    leaky.attribute.add(name="alpha", ref_attr_name="slope", type=onnx.AttributeProto.FLOAT)
    body = [node("MatMul", ["rows", "matrix"], ["sums"]), leaky]
    opsets = [helper.make_opsetid("", 17)]
    layer = helper.make_function("own", "Layer", ["rows", "matrix"], ["result"], body, opsets)
    calls = [
        node("Layer", ["x", "w"], ["hidden"], domain="own", slope=0.5),
        node("Layer", ["hidden", "w"], ["y"], domain="own", slope=0.25),
    ]
    model = onnx.load(str(save(calls, {"w": W})))
    model.functions.append(layer)
    onnx.save(model, "model.onnx")
    hidden = np.maximum(X @ W, 0.5 * X @ W)
    assert_close(answer(), np.maximum(hidden @ W, 0.25 * hidden @ W))


def save_if(otherwise):
    """squeeze(0) on a free size, as TorchScript writes it if `otherwise` is Identity."""
    axes = node("Constant", [], ["axes"], value=numpy_helper.from_array(np.array([0])))
    squeezed = [axes, node("Squeeze", ["x", "axes"], ["a"])]
    branches = {
        "then_branch": helper.make_graph(squeezed, "then", [], [port("a", None)]),
        "else_branch": helper.make_graph(
            [node(otherwise, ["x"], ["b"])], "else", [], [port("b", None)]
        ),
    }
    nodes = [
        node("Shape", ["x"], ["rows"], end=1),
        node("Equal", ["rows", "one"], ["single"]),
        node("If", ["single"], ["y"], **branches),
    ]
    save(nodes, {"one": np.array([1])})


def test_only_the_if_around_a_squeeze_is_decided_for_each_job():
    save_if("Identity")
    assert_close(answer(x=X[:1]), X[0])
    assert_close(answer(), X)
    save_if("Neg")
    assert refused().endswith("unsupported operator: If that depends on a free size")


def test_a_small_file_cannot_ask_for_endless_folding():
    """A hundred products of public 4096 x 4096 matrices would take a quarter of an hour."""
    one = tensor("one", np.ones(1, np.float32))
    nodes = [node("ConstantOfShape", ["size"], ["ones"], value=one)]
    for i in range(100):
        nodes.append(node("MatMul", ["ones", f"p{i - 1}" if i else "ones"], [f"p{i}"]))
    nodes += [node("ReduceMax", ["p99"], ["top"]), node("Add", ["x", "top"], ["y"])]
    weights = {"size": np.array([4096, 4096])}
    save_model("m.onnx", nodes, [port("x", [1, 1])], [port("y", [1, 1])], weights)
    np.save("x.npy", np.ones((1, 1), np.float32))
    assert "multiply-adds" in refusal("run", "m.onnx", "x.npy")
