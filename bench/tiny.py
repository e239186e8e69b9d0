#!/usr/bin/env python3
"""Export models that are small enough for the GPU simulator, as zoo.py does the full-size ones.

tiny.py OUT_DIR [NAME ...] [--batch N]
"""

from collections.abc import Callable

import torch
import zoo

MODELS: dict[str, Callable[[], zoo.Case]] = {
    "tiny_convolutions": lambda: (zoo.CrossStage(3, 16, 1), (torch.randn(1, 3, 8, 8),)),
    "tiny_lstm": lambda: (zoo.SoundLstm(), (torch.randn(1, 3, 16),)),
}

if __name__ == "__main__":
    zoo.main(MODELS)
