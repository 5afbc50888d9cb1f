#!/usr/bin/env python3
"""Train the small Fashion-MNIST classifier of `make demo`, and write it to docs/demo.

Needs PyTorch, onnx, and Debian's dataset-fashion-mnist.
"""

import gzip
from pathlib import Path

import numpy as np
import torch
from torch import nn

DATA = Path("/usr/share/datasets/fashion-mnist")
FOLDER = Path(__file__).resolve().parents[1] / "docs/demo"
CLASSES = [
    *("T-shirt/top", "Trouser", "Pullover", "Dress", "Coat"),
    *("Sandal", "Shirt", "Sneaker", "Bag", "Ankle boot"),
]
EPOCHS, BATCH, SHOWN = 4, 100, 10


class Classifier(nn.Module):
    """Takes pixels from 0 to 255, and gives a probability for each class."""

    def __init__(self) -> None:
        super().__init__()
        self.layers = nn.Sequential(
            *(nn.Conv2d(1, 8, 5), nn.MaxPool2d(2), nn.ReLU()),
            *(nn.Conv2d(8, 16, 5), nn.MaxPool2d(2), nn.ReLU()),
            *(nn.Flatten(), nn.Linear(256, 48), nn.ReLU(), nn.Linear(48, len(CLASSES))),
        )

    def logits(self, images: torch.Tensor) -> torch.Tensor:
        return self.layers(images * (1 / 255))

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        return self.logits(images).softmax(dim=1)


def read_idx(name: str, header_bytes: int) -> torch.Tensor:
    content = gzip.decompress((DATA / f"{name}-ubyte.gz").read_bytes())
    return torch.tensor(np.frombuffer(content, np.uint8, offset=header_bytes))


def read_split(split: str) -> tuple[torch.Tensor, torch.Tensor]:
    images = read_idx(f"{split}-images-idx3", 16).reshape(-1, 1, 28, 28)
    return images.float(), read_idx(f"{split}-labels-idx1", 8).long()


def train(images: torch.Tensor, labels: torch.Tensor) -> Classifier:
    torch.manual_seed(0)
    model = Classifier()
    optimiser = torch.optim.Adam(model.parameters())
    steps = EPOCHS * len(images) // BATCH
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 0.01, total_steps=steps)
    for _ in range(EPOCHS):
        for rows in torch.randperm(len(images)).reshape(-1, BATCH):
            optimiser.zero_grad()
            loss = nn.functional.cross_entropy(model.logits(images[rows]), labels[rows])
            torch.autograd.backward(loss)
            optimiser.step()
            schedule.step()
    return model.eval()


def main() -> None:
    model = train(*read_split("train"))
    images, labels = read_split("t10k")
    print(f"test accuracy: {(model(images).argmax(dim=1) == labels).float().mean():.1%}")
    torch.onnx.export(
        model,
        (images[:SHOWN],),
        FOLDER / "model.onnx",
        input_names=["images"],
        output_names=["probabilities"],
        dynamic_axes={"images": {0: "batch"}, "probabilities": {0: "batch"}},
        opset_version=17,
        dynamo=False,
    )
    np.save(FOLDER / "images.npy", images[:SHOWN].numpy().astype(np.uint8))
    (FOLDER / "classes.txt").write_text("".join(f"{name}\n" for name in CLASSES))
    (FOLDER / "truth.txt").write_text("".join(f"{CLASSES[i]}\n" for i in labels[:SHOWN]))


if __name__ == "__main__":
    main()
