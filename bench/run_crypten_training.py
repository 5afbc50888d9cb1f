"""run_crypten_training.py FOLDER: the epoch of training/demo.c on CrypTen, with its dealer.

It has the same data, first weights and settings, and prints its time and accuracy as the demo does.
CrypTen is spared two things that castor does: the loss's value, and making labels one-hot.
"""

import itertools
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np
import torch
from case import run_roles
from run_crypten import PARTIES, join

SIZES = (784, 128, 10)
SIDE, BATCH, LEARNING_RATE, MOMENTUM = 28, 100, 0.02, 0.9


def read(folder: Path, part: str) -> tuple[list[torch.Tensor], torch.Tensor]:
    """The left and right halves, and the labels."""
    pixels = np.fromfile(folder / f"{part}-images-idx3-ubyte", np.uint8, offset=16)
    labels = np.fromfile(folder / f"{part}-labels-idx1-ubyte", np.uint8, offset=8)
    halves = torch.tensor(pixels).reshape(-1, SIDE, 2, SIDE // 2).unbind(2)
    return [half.flatten(1) for half in halves], torch.tensor(labels).long()


def first_weights() -> list[torch.Tensor]:
    state, layers = 1, []
    for inputs, outputs in itertools.pairwise(SIZES):
        draws = []
        for _ in range(inputs * outputs):
            state = state * 48271 % (2**31 - 1)
            draws.append((2 * state / (2**31 - 1) - 1) * (6 / inputs) ** 0.5)
        layers += [torch.tensor(draws).reshape(inputs, outputs), torch.zeros(outputs)]
    return layers


def scores(x: Any, parameters: list[Any]) -> Any:
    w1, b1, w2, b2 = parameters
    return (x.matmul(w1) + b1).relu().matmul(w2) + b2


def role(rank: int, folder: Path, meeting_place: str) -> None:
    crypten = join(rank, meeting_place)
    if crypten is None:
        return
    halves, labels = read(folder, "train")
    one_hot = torch.eye(SIZES[-1])[labels]
    parameters = [crypten.cryptensor(w, src=0, requires_grad=True) for w in first_weights()]
    sgd = crypten.optim.SGD(parameters, lr=LEARNING_RATE, momentum=MOMENTUM)
    barrier = crypten.communicator.get().barrier
    barrier()
    began = time.perf_counter()
    for first in range(0, len(labels) - BATCH + 1, BATCH):
        rows = slice(first, first + BATCH)
        parts = [crypten.cryptensor(half[rows] / 255, src=i) for i, half in enumerate(halves)]
        target = crypten.cryptensor(one_hot[rows], src=0)
        sgd.zero_grad()
        scores(crypten.cat(parts, 1), parameters).cross_entropy(
            target, skip_forward=True
        ).backward()
        sgd.step()
    barrier()
    seconds = time.perf_counter() - began
    trained = [w.reveal() / w.encoder.scale for w in parameters]
    crypten.uninit()
    if rank == 0:
        halves, labels = read(folder, "t10k")
        right = scores(torch.cat(halves, 1) / 255, trained).argmax(1) == labels
        print(f"epoch: {seconds:.2f} s\ntest accuracy: {100 * right.double().mean():.1f}%")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        run_roles(PARTIES + 1, role, Path(sys.argv[1]), Path(scratch, "meeting").as_uri())
