#!/usr/bin/env python3
"""Quantize models of the zoo with ONNX Runtime's static quantizer.

    quantize.py ZOO_DIR OUT_DIR [NAME ...]

The files are Q/DQ, with uint8 activations and per-channel int8 weights, calibrated on the zoo's
inputs. Attention masks stay float32. The stored outputs are what the file means as written: ONNX
Runtime with every rewrite off, which multiplies the dequantized numbers in float32 and so cannot
saturate.
"""

import argparse
import logging
import shutil
import tempfile
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from onnxruntime import quantization
from race import read_tensors
from targets import Feeds

MODELS = ["resnet50", "mobilenetv2", "yolov5s", "minilm"]
MASK_PENALTY = -1e4


class Samples(quantization.CalibrationDataReader):
    def __init__(self, case: Path) -> None:
        self.feeds = (read_tensors(d, "input") for d in sorted(case.glob("test_data_set_*")))

    def get_next(self) -> Feeds | None:
        return next(self.feeds, None)


def masking_nodes(graph: onnx.GraphProto) -> list[str]:
    """Those from a mask's penalty to its Softmax. A range that held it would leave no scores."""
    masked = {
        tensor.name
        for tensor in graph.initializer
        if tensor.data_type == onnx.TensorProto.FLOAT
        and np.any(onnx.numpy_helper.to_array(tensor) <= MASK_PENALTY)
    }
    names = []
    for node in graph.node:
        if masked.intersection(node.input):
            names.append(node.name)
            if node.op_type != "Softmax":
                masked.update(node.output)
    return names


def write_model(case: Path, target: Path) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        prepared = Path(scratch) / "model.onnx"
        quantization.quant_pre_process(case / "model.onnx", prepared, skip_symbolic_shape=True)
        quantization.quantize_static(
            prepared,
            target,
            Samples(case),
            quant_format=quantization.QuantFormat.QDQ,
            per_channel=True,
            activation_type=quantization.QuantType.QUInt8,
            weight_type=quantization.QuantType.QInt8,
            nodes_to_exclude=masking_nodes(onnx.load(prepared).graph),
        )


def write_outputs(folder: Path) -> None:
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    session = onnxruntime.InferenceSession(folder / "model.onnx", options)
    for data_set in folder.glob("test_data_set_*"):
        results = session.run(None, read_tensors(data_set, "input"))
        for i, (output, result) in enumerate(zip(session.get_outputs(), results, strict=True)):
            tensor = onnx.numpy_helper.from_array(result, output.name)
            onnx.save_tensor(tensor, data_set / f"output_{i}.pb")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("zoo", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("names", nargs="*", default=MODELS)
    args = parser.parse_args()
    logging.disable(logging.WARNING)
    for name in args.names:
        if (args.out / name).exists():
            continue
        partial = args.out / f".{name}"
        ignored = shutil.ignore_patterns("model.onnx")
        shutil.copytree(args.zoo / name, partial, ignore=ignored, dirs_exist_ok=True)
        write_model(args.zoo / name, partial / "model.onnx")
        write_outputs(partial)
        partial.rename(args.out / name)
        print("quantized", name, flush=True)


if __name__ == "__main__":
    main()
