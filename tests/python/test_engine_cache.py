"""Engines that outlive their process: the cache folder, and pickles."""

import copy
import logging
import os
import pickle
import subprocess
import sys

import numpy as np
import onnx
import pytest
from support import assert_close, model, random

import ingot

X, W = random(4, 32), random(32, 32, seed=1)


def product(weights=W):
    return model("g (float[N,32] x) => (float[N,32] y) { y = MatMul(x, w) }", {"w": weights})


def builds(source, folder, weights=W, **options):
    """Whether it had to build. Either way the answer must be right."""
    phases = []
    options = {"optimization_level": 0} | options
    engine = ingot.build(
        source, engine_cache=folder, progress=lambda *a: phases.append(a), **options
    )
    assert_close(engine.run({"x": X}), [X @ weights], tolerance=1e-2)
    return bool(phases)


def test_a_second_start_builds_nothing(tmp_path):
    folder = tmp_path / "new" / "caché"
    onnx.save(product(), tmp_path / "model.onnx")
    assert builds(product(), folder)
    assert not builds(product(), folder)
    assert not builds(tmp_path / "model.onnx", folder)
    assert [path.suffix for path in folder.iterdir()] == [".engine"]


@pytest.mark.parametrize(
    "options",
    [
        {"optimization_level": 1},
        {"threads": 7},
        {"reference": True},
        {"fp16": True},
        {"tf32": False},
        {"workspace": 1 << 20},
        {"opt_shapes": {"x": (4, 32)}},
        {"layer_precisions": {"*": "float32"}},
    ],
    ids=str,
)
def test_other_options_get_another_engine(tmp_path, options):
    assert builds(product(), tmp_path)
    assert builds(product(), tmp_path, **options)
    assert not builds(product(), tmp_path, **options)
    assert not builds(product(), tmp_path)


def test_another_instruction_set_gets_another_engine(tmp_path, monkeypatch):
    monkeypatch.delenv("INGOT_ISA", raising=False)
    assert builds(product(), tmp_path)
    monkeypatch.setenv("INGOT_ISA", "scalar")
    assert builds(product(), tmp_path)
    assert len(list(tmp_path.iterdir())) == 2


def test_external_data_counts_even_with_the_same_size_and_date(tmp_path):
    path, data = tmp_path / "model.onnx", tmp_path / "weights"
    onnx.save(product(), path, save_as_external_data=True, location=data.name)
    assert builds(path, tmp_path / "cache")
    before, changed = data.stat(), W.copy()
    changed[-1, -1] += 100
    data.write_bytes(changed.tobytes())
    os.utime(data, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert builds(path, tmp_path / "cache", changed)


def test_calibration_counts(tmp_path, caplog):
    folder, ranges = tmp_path / "cache", tmp_path / "ranges"
    options = {"int8": True, "calibration_cache": ranges, "optimization_level": 0}
    ingot.build(product(), engine_cache=folder, calibration_data=[X, -X], **options)
    assert "not used by a build with calibration data" in caplog.text
    assert not folder.exists()
    for _ in range(2):
        ingot.build(product(), engine_cache=folder, **options)
    assert len(list(folder.iterdir())) == 1
    ranges.unlink()
    ingot.build(product(), calibration_data=[2 * X, -X], **options)
    ingot.build(product(), engine_cache=folder, **options)
    assert len(list(folder.iterdir())) == 2


def test_an_engine_outlives_the_caches_that_its_key_was_made_from(tmp_path):
    cache = tmp_path / "calibration"
    cache.write_text("TRT-8601-EntropyCalibration2\nx: 3d000000\n")
    options = {"int8": True, "calibration_cache": cache, "optimization_level": 0}
    engine = ingot.build(product(), engine_cache=tmp_path, **options)
    cache.write_text("rewritten")
    assert_close(ingot.Engine.load(engine.to_bytes()).run({"x": X}), engine.run({"x": X}), 0)


def test_filling_a_timing_cache_does_not_spoil_the_entry(tmp_path):
    options = {"optimization_level": 1, "timing_cache": tmp_path / "timings"}
    assert builds(product(), tmp_path, **options)
    assert not builds(product(), tmp_path, **options)


@pytest.mark.parametrize(
    "damage", [lambda b: b"", lambda b: b[:-1], lambda b: b[:60] + b[60:][::-1]]
)
def test_a_damaged_entry_is_replaced(tmp_path, caplog, damage):
    builds(product(), tmp_path)
    (entry,) = tmp_path.iterdir()
    entry.write_bytes(damage(entry.read_bytes()))
    assert builds(product(), tmp_path)
    assert "the cached engine cannot be used" in caplog.text
    assert not builds(product(), tmp_path)


def test_an_unusable_folder_is_only_a_warning(tmp_path, caplog):
    (tmp_path / "file").write_text("kept")
    assert builds(product(), tmp_path / "file")
    assert "The engine was not cached" in caplog.text
    assert (tmp_path / "file").read_text() == "kept"


def test_a_cancelled_build_leaves_no_entry(tmp_path):
    with pytest.raises(ZeroDivisionError):
        ingot.build(product(), engine_cache=tmp_path, progress=lambda *call: 1 / 0)
    assert not list(tmp_path.iterdir())


RACER = """
import glob, os, sys, numpy as np, ingot
for round in range(10):
    session = ingot.InferenceSession(sys.argv[1])
    print(session.run(None, {"x": np.ones((1, 32), np.float32)})[0].sum())
    for entry in glob.glob(os.environ["INGOT_ENGINE_CACHE"] + "/*.engine")[: round % 2]:
        try:
            os.remove(entry)
        except FileNotFoundError:
            pass
"""


def test_processes_share_a_folder_that_is_being_emptied(tmp_path):
    onnx.save(product(), tmp_path / "model.onnx")
    command = [sys.executable, "-c", RACER, tmp_path / "model.onnx"]
    environment = os.environ | {"INGOT_ENGINE_CACHE": str(tmp_path / "cache")}
    racers = [subprocess.Popen(command, env=environment, stdout=subprocess.PIPE) for _ in range(3)]
    sums = [float(line) for racer in racers for line in racer.communicate(timeout=60)[0].split()]
    assert sums == pytest.approx([W.sum()] * 30, abs=1e-3)
    assert not list((tmp_path / "cache").glob("*.part"))


@pytest.mark.parametrize("enable", [True, "True", "1", False])
def test_the_tensorrt_providers_options(tmp_path, caplog, enable):
    options = {"trt_engine_cache_enable": enable, "trt_engine_cache_path": str(tmp_path)}
    with caplog.at_level(logging.INFO, "ingot"):
        for _ in range(2):
            providers = [("TensorrtExecutionProvider", options), "CPUExecutionProvider"]
            ingot.InferenceSession(product(), providers=providers)
    assert caplog.text.count("Loaded the cached engine") == bool(enable)


def test_the_command_caches_too(command, tmp_path):
    onnx.save(product(), tmp_path / "m.onnx")
    flags = ("--onnx=m.onnx", "--engineCache=engines", "--skipInference", "--saveEngine=saved")
    assert "Cached the engine" in command(*flags).stdout
    assert "Loaded the cached engine" in command(*flags).stdout
    (entry,) = (tmp_path / "engines").iterdir()
    assert entry.read_bytes() == (tmp_path / "saved").read_bytes()


class Labelled(ingot.InferenceSession):
    def __init__(self, path, label):
        super().__init__(path)
        self.label = label


class ByPath(ingot.InferenceSession):
    """As insightface pickles its sessions."""

    def __getstate__(self):
        return {"path": self._model_path}

    def __setstate__(self, state):
        self.__init__(state["path"])


def test_an_engine_pickles_as_its_file(tmp_path):
    engine = ingot.build(product(), threads=3, optimization_level=0)
    engine.save(tmp_path / "engine")
    assert engine.to_bytes() == (tmp_path / "engine").read_bytes()
    layers = engine.layers
    for twin in (pickle.loads(pickle.dumps(engine)), copy.deepcopy(engine)):
        assert "layers" not in vars(twin)
        assert (twin.threads, twin.layers) == (3, layers)
        assert np.array_equal(twin.run({"x": X}), engine.run({"x": X}))


def test_sessions_and_their_subclasses_pickle(tmp_path):
    path = tmp_path / "model.onnx"
    onnx.save(product(), path)
    by_path = pickle.loads(pickle.dumps(ByPath(path)))
    pickled = pickle.dumps(Labelled(path, "mine"))
    path.unlink()
    labelled = pickle.loads(pickled)
    assert (type(labelled), labelled.label) == (Labelled, "mine")
    for session in (by_path, labelled):
        assert_close(session.run(["y"], {"x": X}), [X @ W])


def test_default_threads_follow_omp_num_threads_where_the_engine_opens(monkeypatch):
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    engine = ingot.build(product(), optimization_level=0)
    every = engine.threads
    for setting, threads in [("1", 1), ("1,4", 1), ("0", every), ("", every), ("99999", every)]:
        monkeypatch.setenv("OMP_NUM_THREADS", setting)
        assert pickle.loads(pickle.dumps(engine)).threads == threads
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    assert ingot.build(product(), optimization_level=0, threads=2).threads == 2
