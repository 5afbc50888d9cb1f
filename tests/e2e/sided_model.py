"""A model whose weights are large enough to be stored in sided form."""

import numpy as np
from harness import node, port, save_model

WORDS, WIDTH = 300, 64


def save_tied(path, rows, copy=False):
    """An embedding that is also the head, through a Transpose or as a transposed `copy`.

    Returns its inputs and its output.
    """
    random = np.random.default_rng(7)
    table = random.normal(0, 0.5, (WORDS, WIDTH)).astype(np.float32)
    filters = random.normal(0, 0.1, (WIDTH, WIDTH, 1)).astype(np.float32)
    weights = {"table": table, "filters": filters} | ({"head": table.T} if copy else {})
    nodes = [
        node("Gather", ["table", "ids"], ["embedded"]),
        node("Transpose", ["embedded"], ["channels"], perm=[0, 2, 1]),
        node("Conv", ["channels", "filters"], ["mixed"]),
        node("Transpose", ["mixed"], ["hidden"], perm=[0, 2, 1]),
        *([] if copy else [node("Transpose", ["table"], ["head"])]),
        node("MatMul", ["hidden", "head"], ["y"]),
    ]
    save_model(path, nodes, [port("ids", [1, rows], np.int64)], [port("y", None)], weights)
    ids = random.integers(0, WORDS, (1, rows))
    return {"ids": ids}, table[ids].astype(np.float64) @ filters[:, :, 0].T @ table.T
