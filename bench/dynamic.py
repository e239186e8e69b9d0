#!/usr/bin/env python3
"""Export the zoo's MiniLM and U2-Net with dynamic sizes, into the folder given."""

import sys
import warnings
from pathlib import Path

import torch
from zoo import MODELS, seeded

AXES = {
    "minilm": {name: {0: "batch", 1: "length"} for name in ("input0", "input1")},
    "u2netp": {"input0": {0: "batch", 2: "height", 3: "width"}},
}


@torch.no_grad()
def export(name: str, path: Path) -> None:
    model, sample = seeded(MODELS[name])
    axes = AXES[name]
    path.parent.mkdir(parents=True, exist_ok=True)
    torch.onnx.export(
        model,
        sample,
        str(path),
        opset_version=17,
        dynamo=False,
        input_names=list(axes),
        dynamic_axes=axes,
    )


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    for model_name in AXES:
        target = Path(sys.argv[1], f"{model_name}.onnx")
        if not target.exists():
            export(model_name, target)
