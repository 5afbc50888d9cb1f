"""run_crypten.py CASE REPEATS: two CrypTen parties and its dealer, on loopback.

Each process has one thread, which is CrypTen's fastest setting when they share few cores. The
clock covers the work on shares with its triples, and not sharing the inputs or opening the output.
"""

import importlib
import os
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any
from unittest import mock

import torch
from case import Case, run_roles

PARTIES = 2


def conv(x: Any, weights: Any, bias: Any = None, **attributes: Any) -> Any:
    y = x.conv2d(weights, stride=attributes["strides"][0], padding=attributes["pads"][0])
    return y if bias is None else y + bias.reshape(-1, 1, 1)


OPERATORS: dict[str, Callable[..., Any]] = {
    "Add": lambda x, y: x + y,
    "Conv": conv,
    "Exp": lambda x: x.exp(),
    "Flatten": lambda x, axis: x.flatten(axis),
    "Gemm": lambda x, weights, bias, **_: x.matmul(weights.t()) + bias,
    "GlobalAveragePool": lambda x: x.flatten(2).mean(2),
    "MatMul": lambda x, y: x.matmul(y),
    "MaxPool": lambda x, kernel_shape, strides, pads, **_: x.max_pool2d(
        kernel_shape[0], stride=strides[0], padding=pads[0]
    ),
    "Mul": lambda x, y: x * y,
    "Reciprocal": lambda x: x.reciprocal(),
    "Relu": lambda x: x.relu(),
    "Sigmoid": lambda x: x.sigmoid(),
    "Softmax": lambda x: x.softmax(-1),
}


def join(rank: int, meeting_place: str) -> Any:
    """Gives a party the crypten module. The dealer serves them, and then gets None."""
    os.environ["RANK"], os.environ["WORLD_SIZE"] = str(rank), str(PARTIES)
    os.environ["DISTRIBUTED_BACKEND"], os.environ["GLOO_SOCKET_IFNAME"] = "gloo", "lo"
    os.environ["RENDEZVOUS"] = meeting_place
    torch.set_num_threads(1)
    # CrypTen's ONNX converter, which is not used here, imports a module that PyTorch has dropped.
    sys.modules["torch.onnx._internal.registration"] = mock.Mock()
    crypten = importlib.import_module("crypten")
    crypten.cfg.mpc.provider = "TTP"
    if rank == PARTIES:
        crypten.mpc.provider.TTPServer()
        return None
    crypten.init()
    return crypten


def role(rank: int, folder: Path, repeats: int, meeting_place: str) -> None:
    crypten = join(rank, meeting_place)
    if crypten is None:
        return
    case, barrier = Case(folder), crypten.communicator.get().barrier
    shares = {name: crypten.cryptensor(torch.tensor(x)) for name, x in case.secrets().items()}
    seconds = []
    for _ in range(repeats):
        barrier()
        began = time.perf_counter()
        with crypten.no_grad():
            result = case.evaluate(OPERATORS, shares)
        barrier()
        seconds.append(time.perf_counter() - began)
    # get_plain_text() is off by 1 for a few negative values, which is no fault of the protocols.
    output = result.reveal().double() / result.encoder.scale
    if rank == 0:
        case.record(seconds, output.numpy())
    crypten.uninit()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        place = Path(scratch, "meeting").as_uri()
        run_roles(PARTIES + 1, role, Path(sys.argv[1]), int(sys.argv[2]), place)
