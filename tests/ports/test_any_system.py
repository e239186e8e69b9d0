"""Whole models, and engines that were built on x86-64 Linux."""

import pytest
from running import RELEASES, ROOT, assert_release_answers

MODELS = sorted(path.parent for path in ROOT.glob("tests/models/*/*/model.onnx"))


@pytest.mark.parametrize("folder", MODELS, ids=lambda folder: folder.name)
def test_model_passes_with_no_warning(command, folder):
    # Timing tactics under an emulator is slow, and means nothing.
    result = command("verify", folder, "--builderOptimizationLevel=0")
    assert "1 of 1 case" in result.stdout
    assert result.stderr == ""


@pytest.mark.parametrize("release", RELEASES, ids=lambda path: path.name)
@pytest.mark.parametrize("name", ["settings", "reference", "half", "int8", "gpu"])
def test_an_engine_runs_with_one_notice(command, built, tmp_path, monkeypatch, release, name):
    if (built / "ingot.exe").exists():
        # A plan from Linux serves as it is, if the release and the instruction set are the same.
        assert len(assert_release_answers(command, tmp_path, release / name)) <= 1
        monkeypatch.setenv("INGOT_ISA", "scalar")
    (notice,) = assert_release_answers(command, tmp_path, release / name)
    assert "building a plan from its model" in notice
