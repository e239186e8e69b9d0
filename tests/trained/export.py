"""Exports GPT-2 and Whisper-tiny with both of PyTorch's exporters, into the folder given.

Each lands in ONNX's test layout, with PyTorch's own outputs at several sizes.
"""

import copy
import sys
import warnings
from pathlib import Path

import onnx
import torch
from torch import nn
from transformers import (
    DynamicCache,
    GPT2LMHeadModel,
    WhisperFeatureExtractor,
    WhisperForConditionalGeneration,
)


class Gpt2Step(nn.Module):
    """Takes and returns the key/value cache as flat tensors."""

    def __init__(self):
        super().__init__()
        self.model = GPT2LMHeadModel.from_pretrained("openai-community/gpt2")

    def forward(self, ids, mask, *past):
        cache = DynamicCache(list(zip(past[::2], past[1::2], strict=True)))
        result = self.model(ids, attention_mask=mask, past_key_values=cache, use_cache=True)
        layers = result.past_key_values.layers
        return result.logits, *(half for layer in layers for half in (layer.keys, layer.values))

    @staticmethod
    def inputs(batch, length, past):
        mask = torch.ones(batch, past + length, dtype=torch.int64)
        mask[1:, 1:2] = 0
        cache = [torch.randn(batch, 12, past, 64) for _ in range(24)]
        return torch.randint(50000, (batch, length)), mask, *cache

    SIZES = ((2, 3, 5), (1, 7, 0), (1, 1, 7), (3, 1, 40))
    AXES = ({0: "batch", 1: "length"}, {0: "batch", 1: "total"}, *[{0: "batch", 2: "past"}] * 24)


class Whisper(nn.Module):
    def __init__(self):
        super().__init__()
        self.model = WhisperForConditionalGeneration.from_pretrained("openai/whisper-tiny")

    def forward(self, features, ids):
        # With no mask, transformers uses an operator that the TorchScript exporter lacks.
        mask = torch.ones_like(ids)
        result = self.model(
            features, decoder_input_ids=ids, decoder_attention_mask=mask, use_cache=False
        )
        return result.logits, result.encoder_last_hidden_state

    @staticmethod
    def inputs(batch, length):
        """Log-mel features of a few seconds of a wavering, noisy tone."""
        time = torch.arange(80000) / 16000
        pitch = 100 + 200 * torch.rand(batch, 1)
        sound = torch.sin(2 * torch.pi * pitch * time + 30 * torch.sin(5 * time)) ** 3 / 4
        sound += torch.randn_like(sound) / 100
        features = WhisperFeatureExtractor()(
            sound.numpy(), sampling_rate=16000, return_tensors="pt"
        )
        return features.input_features, torch.randint(50000, (batch, length))

    SIZES = ((2, 4), (1, 1), (1, 19))
    AXES = ({0: "batch"}, {0: "batch", 1: "length"})


def save_data_set(folder, **groups):
    folder.mkdir(parents=True, exist_ok=True)
    for kind, tensors in groups.items():
        for i, tensor in enumerate(tensors):
            proto = onnx.numpy_helper.from_array(tensor.numpy(), f"{kind}{i}")
            onnx.save_tensor(proto, folder / f"{kind}_{i}.pb")


@torch.no_grad()
def export(module, folder, dynamo):
    torch.manual_seed(0)
    # In float64, since PyTorch's own float32 can use up most of the tolerance on Whisper.
    exact = copy.deepcopy(module).double()
    for index, sizes in enumerate(module.SIZES):
        inputs = module.inputs(*sizes)
        outputs = [
            y.float() for y in exact(*(x.double() if x.is_floating_point() else x for x in inputs))
        ]
        save_data_set(folder / f"test_data_set_{index}", input=inputs, output=outputs)
    example = module.inputs(*module.SIZES[0])
    names = [f"input{i}" for i in range(len(example))]
    if dynamo:
        shapes = torch.export.ShapesCollection()
        for tensor, axes in zip(example, module.AXES, strict=True):
            shapes[tensor] = dict.fromkeys(axes, torch.export.Dim.DYNAMIC)
        dynamic = {"dynamic_shapes": shapes.dynamic_shapes(module, example)}
    else:
        dynamic = {"dynamic_axes": dict(zip(names, module.AXES, strict=True))}
    torch.onnx.export(
        module,
        example,
        str(folder / "model.onnx"),
        input_names=names,
        output_names=[f"output{i}" for i in range(len(outputs))],
        dynamo=dynamo,
        verbose=False,
        **dynamic,
    )


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    for name, make in {"gpt2": Gpt2Step, "whisper": Whisper}.items():
        for exporter in ("torchscript", "dynamo"):
            target = Path(sys.argv[1], f"{name}_{exporter}")
            if not (target / "model.onnx").exists():
                export(make().eval(), target, dynamo=exporter == "dynamo")
