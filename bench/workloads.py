"""Writes the cases. The operations have the shapes and ranges that `castor bench` gives them."""

from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import torch
import torchvision
import transformers
from case import Array

OPSET, IR_VERSION = 17, 8
MILLION = (1_000_000,)


@dataclass(frozen=True)
class Operation:
    operator: str
    shapes: list[tuple[int, ...]]
    limits: tuple[float, float] = (-1, 1)
    attributes: dict[str, list[int]] = field(default_factory=dict)


WINDOW = {"kernel_shape": [3, 3], "pads": [1, 1, 1, 1]}
OPERATIONS = {
    "mul": Operation("Mul", [MILLION, MILLION]),
    "relu": Operation("Relu", [MILLION], (-8, 8)),
    "sigmoid": Operation("Sigmoid", [MILLION], (-8, 8)),
    "exp": Operation("Exp", [MILLION], (-8, 0)),
    "reciprocal": Operation("Reciprocal", [MILLION], (0.5, 64)),
    "softmax": Operation("Softmax", [(1024, 128)], (-5, 5)),
    "matmul512": Operation("MatMul", [(512, 512)] * 2),
    "matmul1024": Operation("MatMul", [(1024, 1024)] * 2),
    "conv": Operation(
        "Conv", [(1, 64, 56, 56), (64, 64, 3, 3)], attributes=WINDOW | {"strides": [1, 1]}
    ),
    "maxpool": Operation("MaxPool", [(1, 64, 112, 112)], attributes=WINDOW | {"strides": [2, 2]}),
}
WITH_PEERS = [*OPERATIONS, "resnet18"]
NAMES = [*WITH_PEERS, "resnet50", "bert_base"]
ONE_ROW = "logistic_regression"


def write_data(folder: Path, inputs: dict[str, Array]) -> None:
    for name, values in inputs.items():
        np.save(folder / f"{name}.npy", values)
    session = onnxruntime.InferenceSession(folder / "model.onnx")
    np.save(folder / "expected.npy", session.run(None, inputs)[0])


def write_operation(folder: Path, operation: Operation) -> None:
    random = np.random.default_rng(0)
    inputs = {
        name: random.uniform(*operation.limits, shape).astype(np.float32)
        for name, shape in zip("ab", operation.shapes, strict=False)
    }
    declare, float32 = onnx.helper.make_tensor_value_info, onnx.TensorProto.FLOAT
    node = onnx.helper.make_node(operation.operator, list(inputs), ["output"])
    node.attribute.extend(
        onnx.helper.make_attribute(*each) for each in operation.attributes.items()
    )
    ports = [declare(name, float32, values.shape) for name, values in inputs.items()]
    graph = onnx.helper.make_graph([node], "case", ports, [declare("output", float32, None)])
    opsets = [onnx.helper.make_opsetid("", OPSET)]
    model = onnx.helper.make_model(graph, opset_imports=opsets, ir_version=IR_VERSION)
    onnx.save(model, folder / "model.onnx")
    write_data(folder, inputs)


def write_module(folder: Path, model: torch.nn.Module, name: str, example: torch.Tensor) -> None:
    names = {"input_names": [name], "output_names": ["output"]}
    torch.onnx.export(
        model.eval(), (example,), folder / "model.onnx", opset_version=OPSET, dynamo=False, **names
    )
    write_data(folder, {name: example.numpy()})


def write_resnet(folder: Path, name: str, batch: int) -> None:
    model = torchvision.models.get_model(name)
    with torch.no_grad():
        for _ in range(8):  # gives the batch normalisations statistics, as training would
            model(torch.randn(4, 3, 224, 224))
    write_module(folder, model, "images", torch.randn(batch, 3, 224, 224))


class Bert(torch.nn.Module):
    """BERT-base with two classes, in which id 0 is padding."""

    def __init__(self) -> None:
        super().__init__()
        self.bert = transformers.BertForSequenceClassification(transformers.BertConfig())
        with (
            torch.no_grad()
        ):  # or an exporter would merge the equal biases, and drop the norms' ones
            for parameter in self.parameters():
                parameter += 0.01 * torch.randn_like(parameter)

    def forward(self, ids: torch.Tensor) -> torch.Tensor:
        return self.bert(ids, attention_mask=(ids != 0).long()).logits


def write(parent: Path, name: str, batch: int = 1) -> Path:
    """Weights are seeded, since no system's time depends on their values."""
    torch.manual_seed(0)
    folder = parent / f"{name}-{batch}"
    folder.mkdir()
    if name in OPERATIONS:
        write_operation(folder, OPERATIONS[name])
    elif name == "bert_base":
        write_module(folder, Bert(), "ids", torch.randint(1, 30_000, (batch, 128)))
    elif name == ONE_ROW:
        model = torch.nn.Sequential(torch.nn.Linear(30, 1), torch.nn.Sigmoid())
        write_module(folder, model, "features", torch.randn(batch, 30))
    else:
        write_resnet(folder, name, batch)
    return folder
