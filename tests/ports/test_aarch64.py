"""What is particular to 64-bit Arm."""

from running import DIGITS, RELEASES, ROOT, assert_release_answers


def test_engines_are_built_for_neon(command):
    command(f"--onnx={DIGITS}", "--saveEngine=m.engine", "--skipInference")
    assert "cpu-neon" in command("--loadEngine=m.engine", "--getPlanVersionOnly").stdout


def test_the_first_cores_run_floats_and_int8(command, tmp_path, monkeypatch):
    """A Jetson Nano's has no dot product, nor any other instruction after Armv8.0."""
    monkeypatch.setenv("QEMU_CPU", "cortex-a57")
    command("verify", ROOT / "tests/models/reports/conv_bn_shared")
    assert_release_answers(command, tmp_path, RELEASES[0] / "int8")
