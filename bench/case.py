"""A folder of work that every system runs: model.onnx, NAME.npy for each input, expected.npy."""

import json
import multiprocessing
import multiprocessing.connection
import sys
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import onnx

Array = np.typing.NDArray[Any]


class Case:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.model = folder / "model.onnx"
        self.graph = onnx.load(self.model).graph
        self.inputs = [folder / f"{value.name}.npy" for value in self.graph.input]

    def secrets(self) -> dict[str, Array]:
        """The inputs and the weights, by name."""
        weights = {each.name: onnx.numpy_helper.to_array(each) for each in self.graph.initializer}
        return {path.stem: np.load(path) for path in self.inputs} | weights

    def evaluate(self, operators: Mapping[str, Callable[..., Any]], secrets: dict[str, Any]) -> Any:
        """Runs the graph with a peer's operators, which take the attributes as keywords."""
        values = dict(secrets)
        for node in self.graph.node:
            attributes = {a.name: onnx.helper.get_attribute_value(a) for a in node.attribute}
            operands = [values[name] for name in node.input]
            values[node.output[0]] = operators[node.op_type](*operands, **attributes)
        return values[self.graph.output[0].name]

    def error(self, output: Array) -> float:
        expected = np.load(self.folder / "expected.npy")
        return float(np.abs(output.reshape(expected.shape).astype(np.float64) - expected).max())

    def record(self, seconds: list[float], output: Array) -> None:
        """Leaves a peer's result for compare.py."""
        result = {"seconds": seconds, "error": self.error(output)}
        (self.folder / "result.json").write_text(json.dumps(result))


def run_roles(count: int, role: Callable[..., None], *arguments: Any) -> None:
    """Calls role(rank, *arguments) in `count` processes. If one fails, they all end."""
    context = multiprocessing.get_context("spawn")
    running = [
        context.Process(target=role, args=(rank, *arguments), daemon=True) for rank in range(count)
    ]
    for process in running:
        process.start()
    while running:
        multiprocessing.connection.wait([process.sentinel for process in running])
        ended = [process for process in running if process.exitcode is not None]
        for process in ended:
            if process.exitcode:
                sys.exit(f"a process ended with status {process.exitcode}")
            running.remove(process)
