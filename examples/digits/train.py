"""Trains the demo's small convolutional network, and writes model.onnx and samples.txt.

Needs torch, onnx and scikit-learn. The data is scikit-learn's copy of "Optical Recognition of
Handwritten Digits" by E. Alpaydin and C. Kaynak (UCI Machine Learning Repository, CC BY 4.0).
samples.txt holds the fifth of it that training never sees.
"""

from pathlib import Path

import numpy as np
import torch
from sklearn.datasets import load_digits
from torch import Tensor, nn

HERE = Path(__file__).parent
EPOCHS = 25


def layer(inputs: int, outputs: int) -> nn.Module:
    return nn.Sequential(
        nn.Conv2d(inputs, outputs, 3, padding=1), nn.BatchNorm2d(outputs), nn.ReLU()
    )


def train(network: nn.Module, images: Tensor, labels: Tensor) -> None:
    optimizer = torch.optim.AdamW(network.parameters(), 3e-3)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, EPOCHS)
    for _ in range(EPOCHS):
        for batch in torch.randperm(len(images)).split(64):
            optimizer.zero_grad()
            nn.functional.cross_entropy(network(images[batch]), labels[batch]).backward()
            optimizer.step()
        schedule.step()


def write_samples(images: Tensor, labels: Tensor) -> None:
    lines = (
        f"{label} {''.join(np.base_repr(int(pixel), 17) for pixel in image.flatten())}\n"
        for image, label in zip(images, labels.tolist(), strict=True)
    )
    (HERE / "samples.txt").write_text("".join(lines), encoding="ascii")


def main() -> None:
    torch.manual_seed(0)
    digits = load_digits()
    images = torch.tensor(digits.images, dtype=torch.float32)[:, None]
    labels = torch.tensor(digits.target)
    held_out, seen = torch.randperm(len(images)).tensor_split([len(images) // 5])
    network = nn.Sequential(
        layer(1, 16), layer(16, 32), nn.MaxPool2d(2), nn.Flatten(), nn.Linear(32 * 16, 10)
    )
    train(network, images[seen], labels[seen])
    write_samples(images[held_out], labels[held_out])
    torch.onnx.export(
        nn.Sequential(network, nn.Softmax(1)).eval(),
        (images[:2],),
        str(HERE / "model.onnx"),
        input_names=["image"],
        output_names=["probabilities"],
        dynamic_axes={"image": {0: "batch"}, "probabilities": {0: "batch"}},
        opset_version=17,
        dynamo=False,
    )


if __name__ == "__main__":
    main()
