"""From a photograph to its classes, with resizing and normalisation inside the engine.

    python photograph.py CLASSIFIER.onnx PHOTOGRAPH... [--labels FILE]

The classifier is an ImageNet one, whose input is [1, 3, 224, 224]. The engine takes a decoded frame
of any size as it is, so on a GPU only its bytes cross the bus. Needs onnx and Pillow.
"""

import argparse
from pathlib import Path

import numpy as np
import onnx
from PIL import Image, ImageOps

import ingot

OPSET = 18  # the first whose Resize can antialias and keep the aspect ratio

# The shorter side becomes 256, and the middle is cut out. Mean and deviation are ImageNet's.
BEFORE = """before (uint8[height, width, 3] frame) => (float[1, 3, 224, 224] image)
<int64[1] batch = {0}, int64[2] shorter = {256, 256}, int64[2] middle = {224, 224},
 float[3] mean = {123.675, 116.28, 103.53}, float[3] deviation = {58.395, 57.12, 57.375}> {
    pixels = Cast<to = 1>(frame)
    small = Resize<mode = "linear", antialias = 1, axes = [0, 1],
                   keep_aspect_ratio_policy = "not_smaller">(pixels, "", "", shorter)
    square = CenterCropPad<axes = [0, 1]>(small, middle)
    centred = Sub(square, mean)
    scaled = Div(centred, deviation)
    planes = Transpose<perm = [2, 0, 1]>(scaled)
    image = Unsqueeze(planes, batch)
}"""

AFTER = """after (float[1, count] logits) => (float[1, 5] chances, int64[1, 5] classes)
<int64[1] five = {5}> {
    distribution = Softmax(logits)
    chances, classes = TopK(distribution, five)
}"""


def whole_pipeline(path: Path) -> onnx.ModelProto:
    """The classifier, between BEFORE and AFTER."""
    model = onnx.compose.add_prefix(onnx.load(path), "classifier/")
    if next(entry.version for entry in model.opset_import if not entry.domain) < OPSET:
        model = onnx.version_converter.convert_version(model, OPSET)
    image, logits = model.graph.input[0].name, model.graph.output[0].name
    graph = onnx.compose.merge_graphs(
        onnx.parser.parse_graph(BEFORE), model.graph, [("image", image)]
    )
    graph = onnx.compose.merge_graphs(graph, onnx.parser.parse_graph(AFTER), [(logits, "logits")])
    return onnx.helper.make_model(
        graph, opset_imports=model.opset_import, functions=model.functions
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("classifier", type=Path)
    parser.add_argument("photographs", type=Path, nargs="+")
    parser.add_argument("--labels", type=Path, help="a line for each class")
    args = parser.parse_args()
    labels = args.labels.read_text("utf-8-sig").splitlines() if args.labels else None
    engine = ingot.build(whole_pipeline(args.classifier), optimization_level=0)
    for path in args.photographs:
        frame = np.asarray(ImageOps.exif_transpose(Image.open(path)).convert("RGB"))
        chances, classes = engine.run({"frame": frame})
        for chance, number in zip(chances[0], classes[0], strict=True):
            print(f"{path.name}\t{chance:.4f}\t{labels[number] if labels else number}")


if __name__ == "__main__":
    main()
