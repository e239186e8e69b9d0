"""ONNX's backend test suite on a GPU: a sample, or all of it for `make gpu-conformance`."""

import os

from test_conformance import assert_cases_pass


def test_cases_pass_or_are_left_out(tmp_path):
    every = os.environ.get("INGOT_TEST_EVERY", "47")
    print(assert_cases_pass(tmp_path, "--device=CUDA", f"--every={every}"))
