"""Write the model and the two made-up tables that docs/joint-jobs.md uses.

python3 joint_files.py
"""

from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

Path("columns.txt").write_text("income\ndebt\nbill\nlate\n")
Path("bank.csv").write_text("customer,income,debt\nC17,52,9\nC04,31,22\nC98,75,3\nC23,44,30\n")
Path("telco.csv").write_text("late;bill;customer\n0;35,5;C23\n4;80;C04\n1;20;C55\n0;42;C17\n")

nodes = [
    helper.make_node("MatMul", ["X", "weights"], ["sums"]),
    helper.make_node("Sigmoid", ["sums"], ["risk"]),
    helper.make_node("Gather", ["X", "bill"], ["bills"], axis=1),
    helper.make_node("ReduceSum", ["bills"], ["spend"]),
]
constants = [
    numpy_helper.from_array(np.array([[-0.06], [0.08], [0.002], [0.5]], np.float32), "weights"),
    numpy_helper.from_array(np.array(2), "bill"),
]
table, risk, spend = (
    helper.make_tensor_value_info(name, TensorProto.FLOAT, shape)
    for name, shape in {"X": ["rows", 4], "risk": ["rows", 1], "spend": [1]}.items()
)
graph = helper.make_graph(nodes, "risk", [table], [risk, spend], constants)
onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)]), "risk.onnx")
