"""Small models, and what `castor inspect` shows of them."""

import json

import numpy as np
from harness import castor, port, save_model

ROW = np.array([0.5, 1.5, 2.5, 3.5], np.float32)


def inspect(*arguments):
    return json.loads(castor("inspect", "model.onnx", *arguments, "--json").stdout)


def save(nodes, weights, dtype=np.float32):
    save_model("model.onnx", nodes, [port("x", ["batch", 4], dtype)], [port("y", None)], weights)


def public_values():
    return {each["name"]: each["values"] for each in inspect()["public_constants"]}
