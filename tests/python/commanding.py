"""What the tests of the command share."""

import json
import re

import numpy as np
import onnx
import pytest
from onnx import helper
from support import model, random

ONCE = ("--duration=0", "--warmUp=0", "--iterations=1")
AFFINE = """affine (float[N,3] x, float[N,3] b) => (float[N,3] y) {
    [add] sum = Add(x, b)
    [softmax] y = Softmax(sum)
}"""
X = random(2, 3)
HOSTILE = '../a/"<b>&\\\x1b[2J\n&&&& PASSED\u009b%s'


def read_json(path):
    return json.loads(path.read_text(encoding="utf-8"), parse_constant=pytest.fail)


def identity(dtype, shape=("N", "M"), name="x"):
    element_type = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    graph = helper.make_graph(
        [helper.make_node("Identity", [name], ["y"])],
        "identity",
        [helper.make_tensor_value_info(name, element_type, shape)],
        [helper.make_tensor_value_info("y", element_type, shape)],
    )
    return helper.make_model(graph)


def messages(text):
    return re.findall(r"^\[\d\d/\d\d/\d{4}-\d\d:\d\d:\d\d\] \[[IVWE]\] (.*)$", text, re.MULTILINE)


def assert_one_error(result, message):
    errors = [line for line in result.stderr.splitlines() if " [W] " not in line]
    assert len(errors) == 1, result.stderr
    assert re.search(rf"\[E\] .*{message}", errors[0]), errors[0]
    assert result.stdout.splitlines()[-1].startswith("&&&& FAILED ingot")


class Folder:
    """A test's folder, where the command runs on m.onnx."""

    def __init__(self, command, path):
        self.command = command
        self.path = path

    def save(self, proto, name="m.onnx"):
        """Takes a model, or the text of one."""
        onnx.save(model(proto) if isinstance(proto, str) else proto, self.path / name)

    def run(self, *flags, source="--onnx=m.onnx", status=0):
        """Runs the engine once."""
        return self.command(source, *ONCE, *flags, status=status)

    def json(self, name):
        return read_json(self.path / name)

    def outputs(self, *flags, source="--onnx=m.onnx"):
        """Runs it once, and returns the exported outputs by name."""
        self.run("--exportOutput=y.json", *flags, source=source)
        return {
            entry["name"]: np.reshape(
                np.array(entry["values"], object),
                [int(size) for size in entry["dimensions"].split("x") if size],
            )
            for entry in self.json("y.json")
        }
