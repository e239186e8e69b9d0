"""Runs a PyTorch module on ingot, by both routes. Needs the `torch` extra."""

import torch
from torch import nn

import ingot.torch

model = nn.Sequential(nn.Conv2d(3, 8, 3), nn.ReLU(), nn.Flatten(), nn.Linear(8 * 14 * 14, 10))
model.eval()

with torch.no_grad():
    fast = ingot.torch.compile(model, torch.randn(2, 3, 16, 16), dynamic_shapes=({0: "batch"},))
    for batch in (4, 7):
        images = torch.randn(batch, 3, 16, 16)
        torch.testing.assert_close(fast(images), model(images))
        print(f"ingot.torch.compile matches PyTorch on a batch of {batch}")

    compiled = torch.compile(model, backend="ingot")
    torch.testing.assert_close(compiled(images), model(images))
    print("torch.compile matches PyTorch")
