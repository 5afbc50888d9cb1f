"""Many small operator cases as one model, so that a single run checks them all."""

from dataclasses import dataclass

import numpy as np
import onnx
from harness import MARGIN, infer, node, port, refusal, save_model

ML = "ai.onnx.ml"
CONTRIB = "com.microsoft"


@dataclass
class Const:
    """An operand that is a constant of the model. A bare array is a secret input."""

    value: object


def ints(*numbers):
    return Const(np.array(numbers, np.int64))


def floats(*numbers):
    return Const(np.array(numbers, np.float32))


def plain(array):
    """Float64 references stand for float32 tensors."""
    if isinstance(array, onnx.TensorProto):
        return array
    array = np.asarray(array)
    return array.astype(np.float32) if array.dtype == np.float64 else array


class Bundle:
    def __init__(self, opset=17, seed=0):
        self.opset = opset
        self.random = np.random.default_rng(seed)
        self.nodes, self.inputs, self.weights, self.expected = [], {}, {}, {}

    def normal(self, *shape):
        return self.random.normal(0, 1, shape).astype(np.float32)

    def name_of(self, operand):
        if operand is None or isinstance(operand, str):
            return operand or ""
        name = f"v{len(self.inputs) + len(self.weights)}"
        if isinstance(operand, Const):
            self.weights[name] = plain(operand.value)
        else:
            self.inputs[name] = plain(operand)
        return name

    def apply(self, op, operands, outputs=1, **attributes):
        """Add a node, and return the names of its outputs for use as operands."""
        names = [f"{op}_{len(self.nodes)}_{i}" for i in range(outputs)]
        self.nodes.append(node(op, [self.name_of(x) for x in operands], names, **attributes))
        return names

    def expect(self, op, operands, *results, **attributes):
        names = self.apply(op, operands, len(results), **attributes)
        self.expected.update(zip(names, map(plain, results), strict=True))

    def save(self, path="model.onnx"):
        inputs = [
            port(name, x.shape, str if x.dtype.kind == "U" else x.dtype)
            for name, x in self.inputs.items()
        ]
        outputs = [
            port(name, None, str if y.dtype.kind == "U" else y.dtype)
            for name, y in self.expected.items()
        ]
        return save_model(path, self.nodes, inputs, outputs, self.weights, self.opset)

    def check(self, *flags, margin=MARGIN):
        """Run every case among real parties, and return the run's statistics."""
        found, stats = infer(self.save(), self.inputs, *flags)
        wrong = [
            f"{name}: {found[name]!r} is not {expected!r}"
            for name, expected in self.expected.items()
            if not agree(found[name], expected, margin)
        ]
        assert not wrong, "\n".join(wrong)
        return stats

    def refusal(self):
        """The message with which castor refuses to run the cases."""
        for name, x in self.inputs.items():
            np.save(f"{name}.npy", x)
        return refusal("run", self.save(), *(f"{name}={name}.npy" for name in self.inputs))


def agree(found, expected, margin):
    if found.shape != expected.shape or found.dtype.kind != expected.dtype.kind:
        return False
    if expected.dtype.kind != "f":
        return np.array_equal(found, expected)
    return np.abs(found - expected).max(initial=0) <= margin * np.abs(expected).max(initial=1)
