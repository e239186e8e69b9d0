#!/usr/bin/env python3
"""Export a second set of models, of other families, sizes and batches than zoo.py's.

    others.py OUT_DIR [NAME ...] [--batch N]      needs torch, torchvision, timm, transformers, onnx

It shows whether speed carries over from the first set. race.py times it in the same way.
"""

from collections.abc import Callable
from itertools import pairwise

import timm
import torch
import torchvision
import transformers
from torch import Tensor, nn
from zoo import Case, conv, main


class UNet(nn.Module):
    """Pools on the way down, and transposed convolutions on the way up."""

    def __init__(self, widths: tuple[int, ...] = (16, 32, 64, 128)) -> None:
        super().__init__()
        steps = list(pairwise(widths))
        self.entry, self.head = self.pair(3, widths[0]), nn.Conv2d(widths[0], 2, 1)
        self.down = nn.ModuleList(self.pair(narrow, wide) for narrow, wide in steps)
        self.up = nn.ModuleList(nn.ConvTranspose2d(wide, narrow, 2, 2) for narrow, wide in steps)
        self.join = nn.ModuleList(self.pair(wide, narrow) for narrow, wide in steps)

    @staticmethod
    def pair(cin: int, cout: int) -> nn.Module:
        return nn.Sequential(conv(cin, cout, 3, act=nn.ReLU), conv(cout, cout, 3, act=nn.ReLU))

    def forward(self, x: Tensor) -> Tensor:
        skips = [self.entry(x)]
        for stage in self.down:
            skips.append(stage(torch.max_pool2d(skips[-1], 2)))
        y = skips.pop()
        for up, join in zip(reversed(self.up), reversed(self.join), strict=True):
            y = join(torch.cat([skips.pop(), up(y)], 1))
        return self.head(y)


class Residual(nn.Sequential):
    def forward(self, x: Tensor) -> Tensor:
        return x + super().forward(x)


def style_transfer() -> nn.Module:
    """Reflected padding, instance normalization and upsampling."""

    def layer(cin: int, cout: int, k: int, s: int = 1) -> list[nn.Module]:
        mirrored = nn.Conv2d(cin, cout, k, s, k // 2, padding_mode="reflect")
        return [mirrored, nn.InstanceNorm2d(cout, affine=True), nn.ReLU()]

    return nn.Sequential(
        *layer(3, 16, 9),
        *layer(16, 32, 3, 2),
        *layer(32, 64, 3, 2),
        *(Residual(*layer(64, 64, 3), *layer(64, 64, 3)[:2]) for _ in range(3)),
        nn.Upsample(scale_factor=2),
        *layer(64, 32, 3),
        nn.Upsample(scale_factor=2),
        *layer(32, 16, 3),
        layer(16, 3, 9)[0],
    )


def super_resolution() -> nn.Module:
    """PRelu, and a pixel shuffle."""
    body = [m for _ in range(6) for m in (nn.Conv2d(32, 32, 3, padding=1), nn.PReLU(32))]
    return nn.Sequential(
        nn.Conv2d(3, 32, 5, padding=2),
        nn.PReLU(32),
        *body,
        nn.Conv2d(32, 27, 3, padding=1),
        nn.PixelShuffle(3),
    )


def sound_1d() -> nn.Module:
    """Dilated convolutions along time, plain and separable."""

    def block(rate: int) -> nn.Module:
        return Residual(
            nn.Conv1d(128, 128, 3, padding=rate, dilation=rate),
            nn.BatchNorm1d(128),
            nn.LeakyReLU(0.1),
            nn.Conv1d(128, 128, 15, padding=7, groups=128),
            nn.Conv1d(128, 128, 1),
        )

    blocks = (block(2**i) for i in range(6))
    return nn.Sequential(nn.Conv1d(64, 128, 7, 2, 3), *blocks, nn.Conv1d(128, 29, 1))


def video_3d() -> nn.Module:
    def layer(cin: int, cout: int) -> list[nn.Module]:
        return [nn.Conv3d(cin, cout, 3, padding=1), nn.BatchNorm3d(cout), nn.ReLU()]

    return nn.Sequential(
        *layer(3, 16),
        nn.MaxPool3d((1, 2, 2)),
        *layer(16, 32),
        nn.MaxPool3d(2),
        *layer(32, 64),
        Residual(*layer(64, 64)),
        nn.AdaptiveAvgPool3d(1),
        nn.Flatten(),
        nn.Linear(64, 10),
    )


class Tokens(nn.Module):
    """The first result of a model of transformers', which may also decode the same tokens."""

    def __init__(self, model: nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, ids: Tensor, mask: Tensor) -> Tensor:
        decoded = {"decoder_input_ids": ids[:, :24], "decoder_attention_mask": mask[:, :24]}
        more = decoded if self.model.config.is_encoder_decoder else {}
        return self.model(ids, attention_mask=mask, **more)[0]


def tokens(family: str, batch: int, length: int, **sizes: int) -> Case:
    config = transformers.AutoConfig.for_model(family, vocab_size=2000, use_cache=False, **sizes)
    mask = (torch.arange(length) < length - 3 * torch.arange(batch)[:, None]).long()
    model = Tokens(transformers.AutoModel.from_config(config))
    return model, (torch.randint(2000, (batch, length)), mask)


def llama() -> Case:
    """Rotary positions, shared keys and values, RMS normalization and gated layers."""
    heads = {"num_attention_heads": 8, "num_key_value_heads": 2}
    return tokens(
        "llama", 1, 200, num_hidden_layers=3, hidden_size=512, intermediate_size=1376, **heads
    )


def torch_encoder() -> Case:
    """nn.MultiheadAttention, with the sequence ahead of the batch."""
    layers = [nn.TransformerEncoderLayer(256, 8, 1024) for _ in range(4)]
    return nn.Sequential(*layers), (torch.randn(60, 4, 256),)


class Gru(nn.GRU):
    def forward(self, x: Tensor) -> Tensor:
        return super().forward(x)[0]


def images(model: nn.Module, side: int = 224, batch: int = 1) -> Case:
    return model, (torch.randn(batch, 3, side, side),)


def googlenet() -> nn.Module:
    return torchvision.models.googlenet(aux_logits=False, init_weights=False)


MODELS: dict[str, Callable[[], Case]] = {
    "densenet121": lambda: images(timm.create_model("densenet121")),
    "mobilenetv3": lambda: images(timm.create_model("mobilenetv3_large_100")),
    "shufflenetv2": lambda: images(torchvision.models.shufflenet_v2_x1_0()),
    "regnety_004": lambda: images(timm.create_model("regnety_004")),
    "convnext_atto": lambda: images(timm.create_model("convnext_atto", ls_init_value=0.5)),
    "googlenet": lambda: images(googlenet()),
    "squeezenet_batch8": lambda: images(torchvision.models.squeezenet1_1(), 160, batch=8),
    "unet": lambda: images(UNet(), 192),
    "style_transfer": lambda: images(style_transfer(), 160),
    "super_resolution": lambda: images(super_resolution(), 120),
    "sound_1d": lambda: (sound_1d(), (torch.randn(1, 64, 2000),)),
    "video_3d": lambda: (video_3d(), (torch.randn(1, 3, 8, 56, 56),)),
    "swin": lambda: images(timm.create_model("swin_tiny_patch4_window7_224", depths=(2, 2, 2, 1))),
    "llama": llama,
    "t5": lambda: tokens("t5", 2, 77, num_layers=2, d_model=512, d_ff=1024),
    "distilbert_batch8": lambda: tokens("distilbert", 8, 32, n_layers=2),
    "torch_encoder": torch_encoder,
    "gru_batch16": lambda: (Gru(80, 256, 2, bidirectional=True), (torch.randn(50, 16, 80),)),
}

if __name__ == "__main__":
    main(MODELS)
