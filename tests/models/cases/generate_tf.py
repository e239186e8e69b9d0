"""Write the TensorFlow-exported test cases.

usage: python generate_tf.py CASES_DIR [CASE ...]

Needs tensorflow, tf_keras, tf2onnx, onnx and onnxruntime. Each model goes through
a SavedModel and tf2onnx's command line. Expected outputs come from Keras;
onnxruntime is only a cross-check.
"""

import contextlib
import os
import shutil
import sys
import tempfile
from pathlib import Path
from unittest import mock

os.environ.update(TF_USE_LEGACY_KERAS="1", TF_CPP_MIN_LOG_LEVEL="3", TF_ENABLE_ONEDNN_OPTS="0")

import numpy as np
import onnx
import onnxruntime as ort
import tensorflow as tf
import tf2onnx
import tf_keras as keras
from onnx import numpy_helper
from tf_keras import layers

INT64_MAX = 2**63 - 1


# ---------------------------------------------------------------- writing and checking


def in_tolerances(got, want):
    """Distance between two tensors in units of the pass criterion (<= 1 passes)."""
    assert got.shape == want.shape, (got.shape, want.shape)
    return float(np.abs(got - want).max() / (1e-4 * np.abs(want).max() + 1e-6))


def strip(message):
    """Remove doc strings and metadata (they hold paths) at every level."""
    for field, value in message.ListFields():
        if field.name in ("doc_string", "metadata_props"):
            message.ClearField(field.name)
        elif field.message_type is not None:
            for child in [value] if hasattr(value, "ListFields") else value:
                strip(child)


def run(net, x):
    """Outputs sorted by layer name, which is the order of a SavedModel's signature."""
    outputs = dict(zip(net.output_names, tf.nest.flatten(net(x, training=False)), strict=False))
    return [outputs[name].numpy() for name in sorted(outputs)]


def write_case(folder, model, net, data_sets, other_input):
    """other_input has the shape of data_sets[0] and must change every output."""
    strip(model)
    onnx.checker.check_model(model, full_check=True)
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    onnx.save(model, folder / "model.onnx")
    options = ort.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 3
    # With its Pad fusion on, onnxruntime 1.26 gets the tf_pad cases wrong.
    session = ort.InferenceSession(
        str(folder / "model.onnx"), options, disabled_optimizers=["Pad_Fusion"]
    )
    (graph_input,) = model.graph.input
    ort_error = 0.0
    for n, x in enumerate(data_sets):
        want = run(net, x)
        data = folder / f"test_data_set_{n}"
        data.mkdir()
        onnx.save_tensor(numpy_helper.from_array(x, graph_input.name), data / "input_0.pb")
        for k, (output, value) in enumerate(zip(model.graph.output, want, strict=True)):
            onnx.save_tensor(numpy_helper.from_array(value, output.name), data / f"output_{k}.pb")
        ort_error = max(
            ort_error, *map(in_tolerances, session.run(None, {graph_input.name: x}), want)
        )
    change = min(map(in_tolerances, run(net, other_input), run(net, data_sets[0])))
    print(
        f"{folder.name}: onnxruntime {ort_error:.3f}, other input {change:.0f} (in tolerances)",
        flush=True,
    )
    assert ort_error < 0.25 and change > 100


def export(net, opset, *flags):
    with tempfile.TemporaryDirectory() as scratch:
        saved, output = f"{scratch}/saved", f"{scratch}/model.onnx"
        net.save(saved)
        argv = [
            "tf2onnx",
            "--saved-model",
            saved,
            "--output",
            output,
            "--opset",
            str(opset),
            *flags,
        ]
        with mock.patch.object(sys, "argv", argv):
            tf2onnx.convert.main()
        return onnx.load(output)


def noise(*shape):
    return np.random.standard_normal(shape).astype(np.float32)


def calibrate(net, batch):
    """Random biases and BatchNorm scales; BatchNorm statistics measured on batch."""
    for weight in net.weights:
        if "gamma" in weight.name:
            weight.assign(np.random.uniform(0.6, 1.2, weight.shape))
        elif "beta" in weight.name or "bias" in weight.name:
            weight.assign_add(0.2 * noise(*weight.shape))
    net(batch, training=True)
    return net


def batch_norm():
    return layers.BatchNormalization(momentum=0.0)  # one training call sets the statistics


# ---------------------------------------------------------------- padded detector


def padded_detector():
    """Five pyramid levels with three heads each. tf2onnx merges a zero Pad into a Conv2D
    that follows it, so some pads feed pools and depthwise convolutions, and stay."""

    def norm_relu(x):
        return layers.ReLU()(batch_norm()(x))

    image = keras.Input((64, 80, 3), name="input_1")
    x = norm_relu(layers.Conv2D(8, 7, 2)(layers.ZeroPadding2D(3)(image)))
    x = layers.MaxPool2D(3, 2)(
        layers.ZeroPadding2D(1)(batch_norm()(x))
    )  # signed: the zeros can win
    y = tf.pad(x, [[0, 0], [2, 0], [1, 1], [0, 0]], mode="REFLECT")
    levels = [layers.ReLU()(x + batch_norm()(layers.Conv2D(8, 3)(y)))]
    for width, pads in (
        (12, ((0, 1), (0, 1))),
        (16, ((1, 0), (0, 2))),
        (24, ((1, 1), (2, 1))),
        (32, 1),
    ):
        x = layers.ZeroPadding2D(pads)(levels[-1])
        main = layers.Conv2D(width, 1)(norm_relu(layers.DepthwiseConv2D(3, 2)(x)))
        skip = layers.Conv2D(width, 1)(layers.AveragePooling2D(3, 2)(x))
        levels.append(norm_relu(main + skip))
    outputs = []
    for i, level in enumerate(levels):
        x = norm_relu(layers.Conv2D(12, 3, padding="same")(level))
        outputs += [
            layers.Reshape((-1, 4), name=f"p{i}_box")(layers.Conv2D(8, 1)(x)),
            layers.Conv2D(10, 1, name=f"p{i}_points")(x),
            layers.Softmax(name=f"p{i}_score")(layers.Reshape((-1, 2))(layers.Conv2D(4, 1)(x))),
        ]
    return keras.Model(image, outputs)


def tf_pad(folder, opset):
    net = calibrate(padded_detector(), noise(64, 64, 80, 3))
    model = export(net, opset, "--use-graph-names")
    assert model.graph.input[0].name.endswith(":0") and len(model.graph.output) == 15
    write_case(folder, model, net, [noise(n, 64, 80, 3) for n in (1, 3)], noise(1, 64, 80, 3))


# ---------------------------------------------------------------- LSTM


def tf_lstm(folder, fused):
    # Keeping every step and slicing off the last gives the loop a scan output.
    net = keras.Sequential(
        [
            layers.LSTM(16, return_sequences=True, input_shape=(110, 16), name="lstm"),
            layers.Lambda(lambda steps: steps[:, -1], name="last_step"),
            layers.Dense(8, name="dense"),
        ],
        name="sequential",
    )
    calibrate(net, noise(1, 110, 16))
    # Slow forget gates, so that the first steps still show in the result.
    bias = net.layers[0].cell.bias
    bias.assign_add(
        np.concatenate([np.full(16, -1.0), np.linspace(0, 5, 16), np.zeros(32)]).astype("f")
    )
    with contextlib.ExitStack() as stack:
        if not fused:
            stack.enter_context(
                mock.patch.object(tf2onnx.tfonnx, "rewriter_lstm_tf2", lambda g, ops: ops)
            )
        model = export(net, 9)
    nodes = {n.op_type: n for n in model.graph.node}
    assert ("LSTM" in nodes) == fused and ("Loop" in nodes) != fused
    if not fused:
        loop = nodes["Loop"]
        assert loop.input[0] == "" and len(loop.output) > len(loop.input) - 2
        # Edit after export: this tf2onnx omits the trip count of an unbounded loop; make it INT64_MAX.
        loop.input[0] = "maximum_iterations"
        model.graph.initializer.append(numpy_helper.from_array(np.array(INT64_MAX), loop.input[0]))
    write_case(folder, model, net, [noise(n, 110, 16) for n in (1, 2, 5)], noise(1, 110, 16))


# ---------------------------------------------------------------- regression


def tf_regression(folder):
    def signals(n):
        gain = np.geomspace(0.3, 3, n, dtype=np.float32).reshape(n, 1, 1) if n > 1 else 1
        return 20 + 5 * gain * (noise(n, 48, 6) + noise(n, 1, 6))

    net = keras.Sequential(
        [
            keras.Input((48, 6), name="signal"),
            batch_norm(),
            layers.Conv1D(16, 5, padding="same"),
            batch_norm(),
            layers.ReLU(),
            layers.MaxPool1D(2),
            layers.Conv1D(16, 3, padding="causal", dilation_rate=2),
            batch_norm(),
            layers.ELU(),
            layers.Conv1D(24, 4, strides=2, padding="same"),
            batch_norm(),
            layers.LeakyReLU(0.1),
            layers.Flatten(),
            layers.Dense(32),
            batch_norm(),
            layers.ReLU(),
            layers.Dense(3),
            layers.Rescaling(1000.0, 250.0, name="prediction"),
        ]
    )
    calibrate(net, signals(256))
    write_case(folder, export(net, 11), net, [signals(n) for n in (1, 7, 64)], signals(1))


CASES = {
    "tf_pad_opset11": lambda folder: tf_pad(folder, 11),
    "tf_pad_opset10": lambda folder: tf_pad(folder, 10),
    "tf_lstm_while_loop": lambda folder: tf_lstm(folder, fused=False),
    "tf_lstm_fused": lambda folder: tf_lstm(folder, fused=True),
    "tf_regression": tf_regression,
}

if __name__ == "__main__":
    tf.config.threading.set_intra_op_parallelism_threads(1)
    tf.config.threading.set_inter_op_parallelism_threads(1)
    root, cases = Path(sys.argv[1]), sys.argv[2:] or CASES
    for case in cases:
        keras.backend.clear_session()
        keras.utils.set_random_seed(0)
        CASES[case](root / case)
