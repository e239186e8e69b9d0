"""The files that each release has left in tests/releases still open, and mean the same."""

import json
import logging
import re
import shutil

import numpy as np
import pytest
from conftest import ROOT
from releases.record import INT8, describe
from support import assert_close, build

import ingot

RELEASES = sorted(path.parent for path in ROOT.glob("tests/releases/*/model.onnx"))
TOLERANCES = {"half": 2e-3, "int8": 2e-2}
UNMEASURED = "its own error was not measured"
pytestmark = pytest.mark.parametrize("release", RELEASES, ids=lambda path: path.name)


def assert_answers(engine, stem):
    arrays = np.load(stem.with_suffix(".npz"))
    found = engine.run({port.name: arrays[port.name] for port in engine.inputs})
    expected = [arrays[port.name].astype(port.dtype) for port in engine.outputs]
    assert_close(found, expected, TOLERANCES.get(stem.name))
    assert describe(engine) == json.loads(stem.with_suffix(".json").read_text())


def warnings_in(caplog):
    return [record.message for record in caplog.records if record.levelno >= logging.WARNING]


@pytest.mark.parametrize("name", ["settings", "reference", "half", "int8", "gpu"])
def test_an_engine_runs_with_at_most_one_notice(release, name, caplog):
    engine = ingot.Engine.load(release / f"{name}.engine")
    assert_answers(engine, release / name)
    notices = warnings_in(caplog)
    assert len(notices) <= 1
    assert all("building a plan from its model" in notice for notice in notices)
    unmeasured = [True for notice in notices if UNMEASURED in notice]
    caplog.clear()
    assert_answers(ingot.Engine.load(engine.to_bytes(), strict=True), release / name)
    assert [UNMEASURED in notice for notice in warnings_in(caplog)] == unmeasured


def test_a_stripped_engine_knows_its_own_weights(release, caplog):
    assert_answers(ingot.refit(release / "int8.stripped", release / "model.onnx"), release / "int8")
    # Its plan is not the one that was measured, but its weights are.
    assert all(UNMEASURED in notice for notice in warnings_in(caplog))


def test_the_calibration_cache_gives_the_same_ranges(release):
    options = {"calibration_cache": release / "calibration.cache", "input_types": ["int8", None]}
    assert_answers(build(release / "model.onnx", **INT8, **options), release / "int8")


def test_the_timing_cache_is_read_and_added_to(release, tmp_path, caplog):
    caplog.set_level(logging.INFO, "ingot")
    cache = shutil.copy(release / "timing.cache", tmp_path)
    for level in (4, 0):
        ingot.build(release / "model.onnx", optimization_level=level, timing_cache=cache)
    before, after = map(int, re.findall(r"Loaded (\d+) timings", caplog.text))
    assert 0 < before < after
    assert not warnings_in(caplog)
